"""A network that gives each tree a Richards curve, which its plot's measured trees then adjust."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from models import members
from models.adam import Adam
from models.gpu import Arrays, Rows, at_once, on, within_memory
from models.height.curve import Curve, richards
from models.height.plots import Calibration
from models.members import MEMBERS, Mask
from models.training import Run, device_of, falling, fit

_WIDTH, _BINS = 32, 4
_USUAL_NOISE = 0.15  # of a tree's height about its curve, as a share
_BATCH = 1_024
_PLOT_PART = 128  # a larger plot is learned from in parts
_ROUNDS, _RATE = 20, 0.02
_STEPS = (15, 45)  # in a round, by the number of trees
_FEW_TREES = 400  # with fewer, it is held ever closer to the plain curve
_SPARSE_SHARE = 0.3  # of the plots in training, which lose some of their columns
_UNMEASURED = 0.08  # and those that are learned from with no measured tree, on top of chance


class Trees(NamedTuple):
    dbh_cm: NDArray[np.float32]
    height_m: NDArray[np.float32]  # NaN where it is not measured
    ranks: NDArray[np.float32]  # (trees, numeric columns), from 0 to 1; NaN is missing
    classes: NDArray[np.int64]  # (trees, class columns); 0 is missing or unseen
    plots: NDArray[np.int64]  # a tree with no plot has one to itself
    species: NDArray[np.int64]

    def take(self, rows: Rows | Mask) -> Self:
        return type(self)._make(part[rows] for part in self)

    def arrays(self) -> Arrays:
        """With each tree's group, which is its species in its plot, and each group's plot."""
        kinds = self.species.max() + 1
        pairs, groups = np.unique(self.plots * kinds + self.species, return_inverse=True)
        return *self[:4], groups, np.unique(pairs // kinds, return_inverse=True)[1]


class Network(nn.Module):
    """It starts as the plain `curve`. The diameter has no say in which curve a tree gets."""

    def __init__(self, curve: Curve, typical_cm: float, numbers: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.typical_cm = typical_cm
        self.spread = members.Spread(numbers, sizes, _BINS)
        inputs = len(self.spread.columns)
        plain = torch.tensor([*curve.shape(typical_cm), math.log(_USUAL_NOISE), *[0] * 5])
        self.plain = nn.Parameter(plain.repeat(MEMBERS, 1, 1))
        self.direct = members.Linear(inputs, len(plain), scale=0)
        self.deep = nn.Sequential(
            members.Linear(inputs, _WIDTH), nn.SiLU(), members.Linear(_WIDTH, len(plain), scale=0.1)
        )
        self.noise = members.Linear(2, 1, scale=0)
        self.calibration = Calibration()
        self.double()  # or rounding could let a curve fall where it has levelled off

    def forward(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's heights and their standard deviations: (members, trees).

        `batch` is `Trees.arrays` and a mask of the heights that may adjust their plots' others.
        """
        dbh_cm, height_m, ranks = (part.double() for part in batch[:3])
        classes, groups, plots, known = batch[3:]
        inputs = self.spread(ranks, classes)
        told = self.plain + 0.3 * (self.direct(inputs) + self.deep(inputs))
        # The curve; the noise about it; the typical diameter of such a stand; how far a plot may
        # differ, which is further where inputs are missing; and a change for an unmeasured plot.
        shape, noise, typical, room, across = told.split([3, 1, 1, 1, 3], 2)
        size = dbh_cm / (self.typical_cm * typical.squeeze(2).clamp(-2, 2).exp())
        size, room = size.clamp(min=1e-30), room.clamp(-2, 2).exp()
        usual, slopes = richards(shape, size)
        sizes = torch.stack([size.clamp(0.1, 4).log(), (-4 * size).exp()], 2)
        noise = (noise + self.noise(sizes)).squeeze(2).clamp(-4.5, 1).exp() ** 2
        # The mean of a logarithm lies below the logarithm of the mean, by half the variance.
        surprise = torch.log(torch.where(known, height_m, usual) / usual) + noise / 2
        evidence = room * slopes, surprise, noise, known
        shift, doubt, others = self.calibration(*evidence, groups, plots)
        # Thick trees stand in tall plots, so across plots height rises faster than within one.
        height = richards(shape + room * shift + across * (others == 0).unsqueeze(2), size)[0]
        return height, height * (noise + doubt).sqrt()

    @torch.no_grad()
    def estimate(self, trees: Trees, known: Mask) -> NDArray[np.float64]:
        """(2, members, trees): heights and standard deviations."""
        device, found = device_of(self), np.empty((2, MEMBERS, len(known)))
        order = np.argsort(trees.plots, kind="stable")
        edges = np.append(np.flatnonzero(np.diff(trees.plots[order], prepend=-1)), len(order))

        def fill(plots: Rows) -> None:
            rows = order[edges[plots[0]] : edges[plots[-1] + 1]]
            batch = on(device, [*trees.take(rows).arrays(), known[rows]])
            found[..., rows] = torch.stack(self(*batch)).cpu().numpy()

        within_memory(fill, _runs(edges[:-1] // at_once(4_096, device)))
        return found


def _runs(values: NDArray[np.int64]) -> list[Rows]:
    """The places of each run of equal values."""
    return np.split(np.arange(len(values)), np.flatnonzero(np.diff(values)) + 1)


def partly_known(plots: NDArray[np.int64], rng: np.random.Generator) -> Mask:
    """Any share of each plot, so that every number of measured trees counts alike."""
    shares = rng.uniform(-_UNMEASURED, 1, plots.max() + 1)
    known: Mask = rng.random(len(plots)) < shares[plots]
    return known


def train(network: Network, trees: Trees, unseen: Mask, rng: np.random.Generator, run: Run) -> None:
    """Each tree is predicted from some of the others of its plot, as it will be in use."""
    count, columns = len(trees.plots), trees.ranks.shape[1] + trees.classes.shape[1]
    pieces = -(-np.bincount(trees.plots) // _PLOT_PART)
    size = math.ceil(count / math.ceil(count / _BATCH))
    part = np.zeros(count, dtype=np.int64)

    def endless() -> Iterator[Rows]:
        while True:
            own = (np.cumsum(pieces) - pieces)[trees.plots] + rng.integers(pieces[trees.plots])
            part[:] = rng.permutation(pieces.sum())[own]
            order = np.argsort(part, kind="stable")
            starts = np.searchsorted(part[order], part[order])
            yield from (order[each] for each in _runs(starts // size))

    def arrays(rows: Rows) -> Arrays:
        plots, seen = np.unique(part[rows], return_inverse=True)[1], ~unseen[:, rows]
        hidden = members.gaps(int(plots.max()) + 1, columns, _SPARSE_SHARE, rng)[plots]
        ranks, classes = members.hide(trees.ranks[rows], trees.classes[rows], hidden)
        batch = trees.take(rows)._replace(ranks=ranks, classes=classes, plots=plots)
        return [*batch.arrays(), seen & partly_known(plots, rng), seen]

    hold = 0.2 + min((_FEW_TREES / count) ** 2, 60)
    weights = [value for name, value in network.named_parameters() if name.endswith("weight")]

    def loss(*batch: Tensor) -> Tensor:
        height, deviation = network(*batch[:-1])
        errors = (height - batch[1]) / deviation
        robust = functional.huber_loss(errors, torch.zeros_like(errors), "none", delta=3.0)
        # Likelihood alone would spend itself on small trees, whose errors are small in metres.
        weight = batch[-1] * deviation.detach().sqrt()
        fitted = (weight * (deviation.log() + robust)).sum(1) / weight.sum(1).clamp(min=1e-9)
        prior = hold * sum(each.square().sum() for each in weights) + network.calibration.penalty()
        total: Tensor = fitted.sum() + prior / count
        return total

    batches = endless()
    fit(
        network,
        [Adam(network)],
        lambda: islice(batches, int(np.clip(count / 40, *_STEPS))),
        loss,
        None,
        arrays=arrays,
        rates=falling(_RATE, _ROUNDS),
        run=run,
    )
