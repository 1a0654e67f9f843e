"""An ensemble whose members train side by side, each without some of the rows."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

FOLDS = 5
MEMBERS = 1 + FOLDS

Mask = NDArray[np.bool_]


def numbered(names: Iterable[str | None]) -> NDArray[np.int64]:
    """From 0, in the order of appearance. Each None gets a number to itself."""
    numbers: dict[str | int, int] = {}
    keys = (row if name is None else name for row, name in enumerate(names))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def unseen_rows(places: Sequence[str | None], held_out: Mask, rng: np.random.Generator) -> Mask:
    """(members, rows): what each member must not learn from.

    The first member, the witness, never sees the held-out rows, so it can face the gate. The others
    each leave out a fifth of the places, or of the rows where places are few or one prevails.
    """
    place = numbered(places)
    if place.max() + 1 < FOLDS or np.bincount(place).max() > len(place) / 2:
        place = np.arange(len(place))
    fold = (rng.permutation(place.max() + 1) % FOLDS)[place]
    return np.vstack([held_out, fold == np.arange(FOLDS)[:, None]])


class Linear(nn.Module):
    """One layer for each member: ([members,] rows, inputs) to (members, rows, outputs)."""

    def __init__(self, inputs: int, outputs: int, scale: float = 1.0) -> None:
        super().__init__()
        bound = scale / max(inputs, 1) ** 0.5
        self.weight = nn.Parameter((2 * torch.rand(MEMBERS, inputs, outputs) - 1) * bound)
        self.bias = nn.Parameter(torch.zeros(MEMBERS, 1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values.expand(MEMBERS, -1, -1), self.weight)


class Spread(nn.Module):
    """A table's row as a layer's inputs, all of which are 0 where their column has no value.

    A number comes as its rank, from 0 to 1, or NaN. It gives its normal score, a 1, and how far it
    has come through each of `bins` stretches. A class, from 1 or else 0, gives a 1 among 0s.
    """

    offsets: Tensor
    starts: Tensor

    def __init__(self, numbers: int, sizes: Sequence[int], bins: int = 0) -> None:
        super().__init__()
        self._levels, self._stretch = sum(sizes), 4 / max(bins, 1)
        self.columns = np.repeat(np.arange(numbers + len(sizes)), [2 + bins] * numbers + [*sizes])
        offsets = torch.tensor([0, *sizes]).cumsum(0)[:-1]
        self.register_buffer("offsets", offsets, persistent=False)
        self.register_buffer("starts", torch.arange(bins) * self._stretch - 2, persistent=False)

    def forward(self, ranks: Tensor, classes: Tensor, noise: float = 0.0) -> Tensor:
        score = torch.special.ndtri(ranks.clamp(0.002, 0.998)).unsqueeze(2)
        if noise:
            score = score + noise * torch.randn_like(score)
        through = ((score - self.starts) / self._stretch).clamp(0, 1) - 0.5
        numbers = torch.cat([score, score * 0 + 1, through], 2).nan_to_num().flatten(1)
        levels = ranks.new_zeros(len(ranks), 1 + self._levels)
        levels.scatter_(1, (classes + self.offsets) * (classes > 0), 1.0)
        return torch.cat([numbers, levels[:, 1:]], 1)


def gaps(rows: int, columns: int, share: ArrayLike, rng: np.random.Generator) -> Mask:
    """This share of the rows lose anything from none to all of their columns."""
    rate = rng.random((rows, 1)) * np.less(rng.random((rows, 1)), share)
    lost: Mask = rng.random((rows, columns)) < rate
    return lost


def hide(
    ranks: NDArray[np.float32], classes: NDArray[np.int64], hidden: Mask
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """As if the values under `hidden`, (rows, numbers and then classes), had not been given."""
    numbers = ranks.shape[1]
    return np.where(hidden[:, :numbers], np.nan, ranks), classes * ~hidden[:, numbers:]
