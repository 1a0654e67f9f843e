"""How a plot's measured trees shift its curves: a mixed-effects model, solved in closed form."""

import torch
from torch import Tensor, nn

from models.members import MEMBERS

# How far the curve's three numbers usually differ between plots, and between a plot's species.
_SPREADS = ((0.15, 0.15, 0.15), (0.07, 0.07, 0.07))
_SLIP = 1.1  # beyond this surprise, a factor of 3, a height counts ever less: 120 m for 12.0


class Calibration(nn.Module):
    """A tree's shift adds two normal effects: its plot's, and its species' in that plot."""

    def __init__(self) -> None:
        super().__init__()
        self.learned = nn.Parameter(torch.zeros(2, MEMBERS, 1, 3, 3))

    def covariances(self) -> Tensor:
        spreads = self.learned.new_tensor(_SPREADS)[:, None, None, :, None]
        diagonal = self.learned.diagonal(dim1=-2, dim2=-1).exp().diag_embed()
        root = spreads * (self.learned.tril(-1) + diagonal)
        return root @ root.mT

    def penalty(self) -> Tensor:
        """Keeps the usual spreads where there are too few plots to show others."""
        return self.learned.square().sum()

    def forward(
        self,
        slopes: Tensor,
        surprise: Tensor,
        noise: Tensor,
        known: Tensor,
        groups: Tensor,
        plots: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each tree's shift, the variance left in its log height, and its plot's other known trees.

        `surprise` is the logarithm of measured over usual height, `noise` its variance within a
        group, and `slopes` how it moves with a shift. Nothing depends on the tree's own
        height. All is by (members, trees); `groups` are species in plots, and `plots` the groups'.
        """
        between, within = self.covariances()
        weight = known / (noise + (2 * (surprise.detach().abs() - _SLIP).clamp(min=0)).square())

        def total(values: Tensor, index: Tensor) -> Tensor:
            return values.new_zeros(MEMBERS, len(plots), 3, 4).index_add(1, index, values)

        # Evidence is a precision (3 columns) beside a precision times a mean (1 column).
        seen = torch.cat([slopes, surprise.unsqueeze(2)], 2) * weight.unsqueeze(2)
        own = total(slopes.unsqueeze(3) * seen.unsqueeze(2), groups)
        one = torch.eye(3, dtype=own.dtype, device=own.device)
        passed_up = torch.linalg.solve(one + own[..., :3] @ within, own)
        beside = total(passed_up, plots)[:, plots] - passed_up
        plot = torch.linalg.inv(torch.linalg.inv(between) + beside[..., :3])
        before = torch.linalg.inv(plot + within)
        covariance = torch.linalg.inv(before + own[..., :3])
        mean = covariance @ (before @ plot @ beside[..., 3:] + own[..., 3:])

        # Take each tree's own evidence out again (Sherman and Morrison).
        mean = mean.squeeze(3)[:, groups]
        reach = (covariance[:, groups] * slopes.unsqueeze(2)).sum(3)
        doubt = (reach * slopes).sum(2)
        left = (1 - weight * doubt).clamp(min=1e-4)
        pull = weight * (surprise - (slopes * mean).sum(2)) / left
        own_plot, counted = plots[groups], known.long().expand(MEMBERS, -1)
        others = torch.zeros_like(counted).index_add(1, own_plot, counted)[:, own_plot] - counted
        return mean - reach * pull.unsqueeze(2), doubt / left, others
