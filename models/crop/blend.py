"""The default crop model: Wide & Deep and two forests, each weighted by how well it did."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from models.crop import forest, network
from models.crop.network import Inputs, Layout
from models.crop.serving import Served
from models.gpu import Rows, at_once, on
from models.members import Mask, Spread
from models.training import Run, device_of, in_order, infer

_UNSURE = 0.03  # what a forest's chances are mixed with, spread over the crops
_USUAL_WEIGHTS = ((0.45, 0.25, 0.2), (0.7, 0.1, 0.05))
_PULL = 3.0  # towards those, in rows' worth of loss
_MOST_TRIALS = 20_000
_MOST_VALUES = 2**25  # that the forests' rows are drawn from


class Ranked(NamedTuple):
    chances: NDArray[np.float32]  # (rows, crops)
    effects: NDArray[np.float32]  # (rows, sources): on the best crop's log-odds


class Blend(nn.Module):
    """Each part shifts the logarithms of the crops' frequencies, by its weight.

    The weights slide with how much a row lacks, since forests cope worse with gaps.
    """

    prior: Tensor
    weights: Tensor  # (2, parts): for a whole row and for an empty one; none is negative
    needed: Tensor  # how much the forests lean on each input's being there

    def __init__(self, layout: Layout, crops: int, nodes: int) -> None:
        super().__init__()
        self.network = network.Network(layout, crops)
        self.forests = forest.Forests(nodes, crops)
        # The forests have no use for the numbers that are classes too, which come last.
        self._classes = len({*layout.class_sources} - {*layout.number_sources})
        self.spread = Spread(len(layout.number_sources), layout.sizes[: self._classes])
        self.register_buffer("prior", torch.zeros(crops))
        self.register_buffer("weights", torch.tensor(_USUAL_WEIGHTS))
        self.register_buffer("needed", torch.zeros(len(layout.number_sources) + self._classes))

    @cached_property
    def _served(self) -> Served:
        """Not for use before training has ended."""
        return Served(self.network)

    def rank(self, inputs: Inputs) -> Ranked:
        device, crops, layout = device_of(self), len(self.prior), self.network.layout

        def answer(rows: Rows) -> Tensor:
            ranks, classes, wide = on(device, inputs.take(rows))
            leaves = self.forests.leaves(self.values(ranks, classes))
            logits, explain = self._served.explained(ranks, classes, wide)
            grown = self.forests.chances(leaves).double().mean(2)
            weights = self._weights(ranks, classes)
            chances = self._mixed(self._shifts(logits, grown), weights).softmax(1)

            best = chances.argmax(1)
            frequencies = self.prior.exp()
            towards = (functional.one_hot(best, crops) - frequencies) * weights[:, :1]
            # A forest's contributions are chances, and the slope between its ends makes them logs.
            ends = grown[torch.arange(len(best)), :, best], frequencies[best].unsqueeze(1)
            slopes = 1 / ((ends[0] + _UNSURE / crops) * ends[1]).sqrt()
            raised = self.forests.contributions(leaves, best, len(self.spread.columns))
            raised = (raised * (slopes * weights[:, 1:]).unsqueeze(2)).sum(1)
            columns = torch.from_numpy(layout.input_sources[self.spread.columns]).to(device)
            return torch.cat([chances, explain(towards).index_add(1, columns, raised)], 1)

        parts = in_order(len(inputs.ranks), at_once(512, device))
        found = infer(answer, parts, crops + layout.sources)
        return Ranked(found[:, :crops], found[:, crops:])

    def witnessed(self, inputs: Inputs) -> NDArray[np.float32]:
        """The chances by the first member alone."""
        device = device_of(self)

        def answer(rows: Rows) -> Tensor:
            ranks, classes, wide = on(device, inputs.take(rows))
            grown = self.forests.chances(self.forests.leaves(self.values(ranks, classes)))[:, :, 0]
            shifts = self._shifts(self.network(ranks, classes, wide)[0], grown)
            return self._mixed(shifts, self._weights(ranks, classes)).softmax(1)

        return infer(answer, in_order(len(inputs.ranks), at_once(512, device)), len(self.prior))

    def values(self, ranks: Tensor, classes: Tensor) -> Tensor:
        """What the forests split on."""
        values: Tensor = self.spread(ranks, classes[:, : self._classes])
        return values

    def learn(
        self,
        inputs: Inputs,
        crops: NDArray[np.int64],
        unseen: Mask,
        rng: np.random.Generator,
        run: Run,
    ) -> None:
        """The weights come from trials: rows that are put to the member that has not seen them."""
        network.train(self.network, inputs, crops, unseen, rng, run)
        counts = np.bincount(crops[~unseen[0]], minlength=len(self.prior)) + 1
        self.prior.copy_(torch.from_numpy(np.log(counts / counts.sum())))

        # A member's answer on a crop that it never saw says nothing of the others' answers.
        met = np.stack([np.bincount(crops[~each], minlength=len(counts)) > 0 for each in unseen])
        fair = ~unseen[0] & met[unseen.argmax(0), crops]
        rows = rng.permutation(np.flatnonzero(fair))[:_MOST_TRIALS]
        shares = np.repeat([0, 1], len(rows))[:, None]  # each row whole, and again with gaps
        trials = self.network.layout.thinned(inputs.take(rows := np.tile(rows, 2)), shares, rng)
        judges = unseen[:, rows].argmax(0)

        def values(part: Inputs) -> NDArray[np.float32]:
            return self.values(*on(run.device, part[:2])).cpu().numpy()

        some = rng.permutation(len(crops))[: _MOST_VALUES // len(self.spread.columns)]
        grown = forest.grow(
            values(inputs.take(some)),
            crops[some],
            len(self.prior),
            unseen[:, some],
            (values(trials), judges),
            rng,
        )
        self.forests = grown.forests.to(run.device)
        usual = self._present(*on(run.device, inputs.take(some)[:2])).float().mean(0)
        leaning = np.bincount(self.spread.columns, grown.importance)
        self.needed.copy_(usual * torch.from_numpy(leaning).to(run.device))

        if len(rows):
            logits = self.network.logits(trials)[np.arange(len(rows)), judges]
            shifts = self._shifts(*on(run.device, [logits, grown.chances]))
            self._weigh(shifts, *on(run.device, [*trials[:2], crops[rows]]))

    def _weigh(self, shifts: Tensor, ranks: Tensor, classes: Tensor, crops: Tensor) -> None:
        usual, roots = self.weights, self.weights.sqrt().requires_grad_()
        optimizer = torch.optim.LBFGS([roots], max_iter=40, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            self.weights = roots.square()
            logits = self._mixed(shifts, self._weights(ranks, classes))
            whole, thinned = functional.cross_entropy(logits, crops, reduction="none").view(2, -1)
            pull = _PULL * (self.weights - usual).square().sum() / len(whole)
            total: Tensor = whole.mean() + 0.25 * thinned.mean() + pull
            total.backward()
            return total

        optimizer.step(loss)
        self.weights = roots.detach().square()

    def _present(self, ranks: Tensor, classes: Tensor) -> Tensor:
        return torch.cat([~ranks.isnan(), classes[:, : self._classes] > 0], 1)

    def _weights(self, ranks: Tensor, classes: Tensor) -> Tensor:
        lack = (self.needed.double() * ~self._present(ranks, classes)).sum(1, keepdim=True).float()
        return torch.lerp(self.weights[0], self.weights[1], lack)

    def _shifts(self, logits: Tensor, grown: Tensor) -> Tensor:
        """(rows, parts, crops)."""
        forests = (grown + _UNSURE / len(self.prior)).log()
        return torch.cat([logits.log_softmax(1).unsqueeze(1), forests], 1) - self.prior

    def _mixed(self, shifts: Tensor, weights: Tensor) -> Tensor:
        return self.prior + (shifts * weights.unsqueeze(2)).sum(1)
