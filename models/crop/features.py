"""A table of soil readings as the inputs of the network and the forests."""

from itertools import combinations
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from models.columns import Columns, Table
from models.crop.network import Inputs, Layout

_COARSE = (
    32  # a column with no more values than this, such as a district's rainfall, is a class too
)
_MIN_RECURRING, _MOST_RECURRING = 5, 1_000  # times, and values of one column
_MIN_CROSSED = 3  # rows
_MOST_CROSSED = 8  # columns
_MOST_WIDE = 150_000  # features times crops
_BASE = 2**20  # above any column's number of codes


class Encoding(msgspec.Struct, tag="default"):
    """How often a number recurs exactly is an input too.

    That tells a measurement from a stand-in, such as a detection limit or a district's mean.
    """

    recurring: list[list[float]]  # for each numeric column
    counts: list[list[int]]
    coarse: list[int]
    counted: list[int]
    slots: list[tuple[int, int]]
    features: list[int]  # a slot and two codes, as digits of `_BASE`

    @classmethod
    def fit(cls, columns: Columns, table: Table, crops: int) -> Self:
        found = cls([], [], [], [], [], [])
        for n, numbers in enumerate(table.numbers.T):
            values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
            kept = _commonest(counts, _MIN_RECURRING, _MOST_RECURRING)
            found.recurring.append(values[kept].tolist())
            found.counts.append(counts[kept].tolist())
            if len(kept) and len(values) > 1:
                (found.coarse if len(values) <= _COARSE else found.counted).append(n)
        # Soil's own classes, which the paper crosses, sort after the attributes.
        classes = [*reversed(range(len(columns.numbers), len(columns.names))), *found.coarse]
        found.slots = [*((n, n) for n in classes), *combinations(classes[:_MOST_CROSSED], 2)]
        keys = found._keys(found._codes(table))
        features, counts = np.unique(keys[keys > 0], return_counts=True)
        found.features = features[_commonest(counts, _MIN_CROSSED, _MOST_WIDE // crops)].tolist()
        return found

    def layout(self, columns: Columns) -> Layout:
        numbers, sources = len(columns.numbers), len(columns.names)
        return Layout(
            sources,
            [*range(numbers), *self.counted],
            [*range(numbers, sources), *self.coarse],
            [*columns.sizes, *(len(self.recurring[n]) for n in self.coarse)],
            self.slots,
            len(self.features),
        )

    def inputs(self, columns: Columns, table: Table) -> Inputs:
        codes, ranks = self._codes(table), columns.ranks(table.numbers)
        usual = np.empty((len(ranks), len(self.counted)), dtype=np.float32)
        for place, n in enumerate(self.counted):
            logs = np.log([1, *self.counts[n]])
            usual[:, place] = (0.2 + 0.75 * logs / logs.max())[codes[:, n]]  # in place of a rank
        usual[np.isnan(ranks[:, self.counted])] = np.nan
        return Inputs(
            np.hstack([ranks, usual]),
            np.hstack([table.classes, codes[:, self.coarse]]),
            _places(np.array(self.features, dtype=np.int64), self._keys(codes)),
        )

    def _codes(self, table: Table) -> NDArray[np.int64]:
        """(rows, sources): each recurring number's place among those, and each class's."""
        recurring = map(_places, map(np.array, self.recurring), table.numbers.T)
        return np.column_stack([*recurring, table.classes])

    def _keys(self, codes: NDArray[np.int64]) -> NDArray[np.int64]:
        """(rows, slots); 0 where a source has no code."""
        first, second = (codes[:, each] for each in np.array(self.slots, int).reshape(-1, 2).T)
        keys = (np.arange(len(self.slots)) * _BASE + first) * _BASE + second
        return np.where(first * second > 0, keys, 0)


def _commonest(counts: NDArray[np.int64], least: int, most: int) -> NDArray[np.intp]:
    """The places, in order, of at most `most` counts that reach `least`."""
    best = np.argsort(-counts, kind="stable")[:most]
    return np.sort(best[counts[best] >= least])


def _places(known: NDArray[Any], values: NDArray[Any]) -> NDArray[np.int64]:
    """Where each value stands among the sorted `known`, from 1, or 0 if it is not there."""
    if not len(known):
        return np.zeros(values.shape, dtype=np.int64)
    place = np.searchsorted(known, values).clip(max=len(known) - 1)
    return np.where(known[place] == values, place + 1, 0)
