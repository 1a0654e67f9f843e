"""Wide & Deep, once for each member: embedded numbers in the deep part, crosses in the wide one."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.nn import functional

from models import members
from models.adam import Adam
from models.gpu import Arrays, Rows, at_once, on
from models.members import MEMBERS, Mask
from models.training import Run, device_of, falling, fit, in_order, infer

_WIDTH = 256
_BINS = 8
_DROPOUT = 0.4
_NOISE = 0.2  # on the numbers' normal scores
_SPARSE_SHARE = 0.3  # of the rows in training, which lose some of their values
_PASSES, _ROUNDS = 30, 20
_STEPS = (400, 2_000)
_RATE, _DECAY = 0.003, 0.3
_WIDE = 0.3  # slows the wide part, which would otherwise memorise


class Inputs(NamedTuple):
    ranks: NDArray[np.float32]  # (rows, numeric columns), from 0 to 1; NaN is missing
    classes: NDArray[np.int64]  # (rows, class columns); 0 is missing or unseen
    wide: NDArray[np.int64]  # (rows, wide slots); 0 is missing or unseen

    def take(self, rows: Rows | Mask) -> Self:
        return type(self)._make(part[rows] for part in self)


class Layout(NamedTuple):
    """Where the inputs come from. A source is a column of the readings, by its number."""

    sources: int
    number_sources: Sequence[int]
    class_sources: Sequence[int]
    sizes: Sequence[int]  # of the class inputs
    slots: Sequence[tuple[int, int]]  # the two sources that each wide slot crosses, or one twice
    features: int  # of all wide slots

    @property
    def input_sources(self) -> NDArray[np.int64]:
        return np.array([*self.number_sources, *self.class_sources], dtype=np.int64)

    def thinned(self, inputs: Inputs, share: ArrayLike, rng: np.random.Generator) -> Inputs:
        hidden = members.gaps(len(inputs.ranks), self.sources, share, rng)
        by_input = hidden[:, self.input_sources]
        crossed = hidden[:, np.array(self.slots, dtype=int).reshape(-1, 2)].any(2)
        return Inputs(*members.hide(inputs.ranks, inputs.classes, by_input), inputs.wide * ~crossed)


class Network(nn.Module):
    credit: Tensor

    def __init__(self, layout: Layout, crops: int) -> None:
        super().__init__()
        self.layout, self.crops = layout, crops
        self.spread = members.Spread(len(layout.number_sources), layout.sizes, _BINS)
        widths = [len(self.spread.columns), _WIDTH, _WIDTH, crops]
        self.deep = nn.ModuleList(map(members.Linear, widths, widths[1:]))
        self.dropout = nn.Dropout(_DROPOUT)
        self.wide = nn.Parameter(torch.zeros(layout.features + 1, MEMBERS * crops))
        # Which source gets the credit for each deep input and each wide slot.
        one = torch.eye(layout.sources)
        deep = one[layout.input_sources[self.spread.columns]]
        wide = one[torch.tensor(layout.slots, dtype=torch.long).reshape(-1, 2)].mean(1)
        self.register_buffer("credit", torch.cat([deep, wide]), persistent=False)

    def forward(self, ranks: Tensor, classes: Tensor, wide: Tensor) -> Tensor:
        """Logits: (members, rows, crops)."""
        values = self.spread(ranks, classes, _NOISE * self.training)
        slots = functional.pad(wide, (0, 1))  # a bag must not be empty
        crossed = _WIDE * functional.embedding_bag(slots, self.wide, mode="sum", padding_idx=0)
        return self._deep(values) + crossed.view(len(wide), MEMBERS, self.crops).transpose(0, 1)

    @torch.no_grad()
    def mean_wide(self) -> Tensor:
        """(wide features, crops): what each adds to the members' mean logits."""
        return _WIDE * self.wide.double().view(-1, MEMBERS, self.crops).mean(1)

    def _deep(self, values: Tensor) -> Tensor:
        for layer in self.deep[:-1]:
            values = layer(values).relu()
            if self.training:  # one draw serves all members: drawing is slower than multiplying
                values = values * self.dropout(torch.ones_like(values[0]))
        logits: Tensor = self.deep[-1](values)
        return logits

    def logits(self, inputs: Inputs) -> NDArray[np.float32]:
        """(rows, members, crops)."""
        device = device_of(self)
        return infer(
            lambda rows: self(*on(device, inputs.take(rows))).transpose(0, 1),
            in_order(len(inputs.ranks), at_once(256, device)),
            MEMBERS,
            self.crops,
        )


def train(
    network: Network,
    inputs: Inputs,
    crops: NDArray[np.int64],
    unseen: Mask,
    rng: np.random.Generator,
    run: Run,
) -> None:
    """For a fixed number of steps. The blend then corrects any overconfidence."""
    size = int(np.clip(len(crops) // 25, 64, 512))
    steps = int(np.clip(_PASSES * len(crops) / size, *_STEPS))

    def endless() -> Iterator[Rows]:
        while True:
            order = rng.permutation(len(crops))
            yield from np.array_split(order, math.ceil(len(order) / size))

    def arrays(rows: Rows) -> Arrays:
        thinned = network.layout.thinned(inputs.take(rows), _SPARSE_SHARE, rng)
        return [*thinned, crops[rows], ~unseen[:, rows]]

    def loss(ranks: Tensor, classes: Tensor, wide: Tensor, crop: Tensor, seen: Tensor) -> Tensor:
        logits = network(ranks, classes, wide).flatten(0, 1)
        losses = functional.cross_entropy(logits, crop.repeat(MEMBERS), reduction="none")
        return (losses * seen.flatten()).mean()

    parts = endless()
    fit(
        network,
        [Adam(network, decay=_DECAY)],
        lambda: islice(parts, steps // _ROUNDS),
        loss,
        None,
        arrays=arrays,
        rates=falling(_RATE, _ROUNDS),
        run=run,
    )
