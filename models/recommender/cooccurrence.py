"""Which items users view near each other."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from models.compiled import compiled
from models.recommender.sparse import Parts, Rows, Table, as_rows, parts

# What is counted for an item and its neighbour, the last with less weight for busy users.
NEXT, PREVIOUS, SOON_AFTER, SOON_BEFORE, TOGETHER = range(5)

_SOON, _NEAR = 6, 20  # clicks apart, at most
_NEIGHBOURS, _PAIRS = 300, 20_000_000  # that are kept for one item, and in all

Arrays = dict[str, NDArray[np.generic]]


def count(histories: Sequence[Sequence[int]], items: int) -> Arrays:
    lengths = np.array([len(history) for history in histories])
    clicks = np.fromiter(chain.from_iterable(histories), np.int32)
    left = np.repeat(lengths.cumsum(), lengths) - np.arange(len(clicks))  # this one and those after
    share = np.repeat(3 / np.sqrt(lengths + 4), lengths).astype(np.float32)

    def pairs(gaps: range, weights: Table, decay: float = 1) -> csr_array:
        total = csr_array((items, items), dtype=np.float32)
        for step, gap in enumerate(gaps):
            first = np.flatnonzero(left > gap)
            first = first[clicks[first] != clicks[first + gap]]
            places = clicks[first], clicks[first + gap]
            total = total + csr_array((weights[first] * decay**step, places), total.shape)
        return total

    near = pairs(range(1, _NEAR + 1), share)
    together = _strongest(near + near.T, min(_NEIGHBOURS, max(10, _PAIRS // items)))
    ours = np.repeat(np.arange(items, dtype=np.int32), np.diff(together.indptr))
    counts = np.zeros((together.nnz, 5), dtype=np.float16)  # as log(1 + count)
    counts[:, TOGETHER] = np.log1p(together.data)
    for after, before, gaps in (
        (NEXT, PREVIOUS, range(1, 2)),
        (SOON_AFTER, SOON_BEFORE, range(2, _SOON + 1)),
    ):
        found = pairs(gaps, np.ones_like(share), decay=0.7)
        if together.nnz:
            counts[:, after] = np.log1p(found[ours, together.indices])
            counts[:, before] = np.log1p(found[together.indices, ours])
    latest = np.bincount(clicks[left <= 2], minlength=items)
    return {
        "ends": together.indptr.astype(np.int32),
        "neighbours": together.indices.astype(np.int32),
        "counts": counts,
        "clicks": np.stack([np.bincount(clicks, minlength=items), latest], 1).astype(np.float32),
    }


def _strongest(matrix: csr_array, most: int) -> csr_array:
    for row in np.flatnonzero(np.diff(matrix.indptr) > most):
        weights = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        weights[np.argsort(-weights, kind="stable")[most:]] = 0
    matrix.eliminate_zeros()
    return matrix


class Cooccurrence:
    """The counts, for a catalogue whose rows were these `trained` rows (0 for a new item)."""

    def __init__(self, arrays: Arrays, trained: Rows) -> None:
        size, counts = len(arrays["clicks"]), arrays["counts"]
        self._counts = np.concatenate([np.zeros((1, 5), counts.dtype), counts])
        numbers = np.arange(1, len(self._counts), dtype=np.int32)
        stored = csr_array((numbers, arrays["neighbours"], arrays["ends"]), (size, size))
        self._numbers = stored[trained][:, trained]  # of each pair's row in `_counts`
        self.together = self._numbers.copy()
        self.together.data = self._counts[self._numbers.data, TOGETHER].astype(np.float32)
        # All clicks, and those among a user's last two.
        self.clicks: Table = arrays["clicks"][trained].astype(np.float32)

    def between(self, history: Rows, candidates: Rows) -> Table:
        """log(1 + count): (5, users, history, candidates)."""
        numbers = np.zeros((*history.shape, candidates.shape[1]), dtype=np.int32)
        places = np.zeros(self._numbers.shape[1], dtype=np.int32)
        _look_up(parts(self._numbers), as_rows(history), as_rows(candidates), places, numbers)
        counts, found = np.zeros((5, numbers.size), dtype=np.float32), np.flatnonzero(numbers > 0)
        counts[:, found] = self._counts.take(numbers.take(found), 0).T
        return counts.reshape(5, *numbers.shape)


@compiled
def _look_up(matrix: Parts, history: Rows, candidates: Rows, places: Rows, found: Rows) -> None:
    ends, columns, values = matrix
    for user in range(len(history)):
        for place, column in enumerate(candidates[user]):
            places[column] = place + 1
        for age, row in enumerate(history[user]):
            for at in range(ends[row], ends[row + 1]):
                if places[columns[at]]:
                    found[user, age, places[columns[at]] - 1] = values[at]
        for column in candidates[user]:
            places[column] = 0
