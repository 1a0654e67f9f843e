"""ESDRec's two measures of how related two items' metadata are. docs/models.md derives them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from schemas.events import Item

_GAP_DAYS = 365.0  # the gap between two ranges over which their relevance falls to 1/e of itself


def _ancestors(path: str) -> Iterator[tuple[str, float]]:
    """Each class that a path lies in, with its share of the path's depth."""
    levels = path.casefold().split(">")
    for depth in range(1, len(levels) + 1):
        yield ">".join(levels[:depth]), depth / len(levels)


def _days(item: Item, today: date) -> tuple[float, float]:
    if item.start_date is None:
        return np.nan, np.nan
    return item.start_date.toordinal(), (item.end_date or max(today, item.start_date)).toordinal()


class Relevance:
    """Of one item to every item, from 0 to 1. A range with no end runs until `today`."""

    def __init__(self, items: Sequence[Item], today: date) -> None:
        self._items = items
        days = np.array([_days(item, today) for item in items], dtype=np.float32)
        self._start, self._end = days.reshape(-1, 2).T
        members = defaultdict(list)
        for row, item in enumerate(items):
            for path in item.categories:
                for ancestor, _ in _ancestors(path):
                    members[ancestor].append(row)
        self._members = {ancestor: np.array(rows) for ancestor, rows in members.items()}

    def time(self, row: int) -> NDArray[np.float32]:
        """Above 0.5 where the ranges intersect; at most 0.5 where they touch or lie apart."""
        start, end = self._start[row], self._end[row]
        if np.isnan(start):
            return np.zeros(len(self._items), dtype=np.float32)
        shared = np.minimum(end, self._end) - np.maximum(start, self._start)  # negative: a gap
        spanned = np.maximum(end, self._end) - np.minimum(start, self._start)
        relevance = np.where(
            (start < self._end) & (self._start < end),
            0.5 + 0.5 * (shared + 1) / (spanned + 1),
            0.5 * np.exp(np.minimum(shared, 0) / _GAP_DAYS),
        )
        return np.asarray(np.nan_to_num(relevance), dtype=np.float32)

    def taxonomy(self, row: int) -> NDArray[np.float32]:
        """How far down one of this item's paths the other item follows: 1 is the whole way."""
        relevance = np.zeros(len(self._items), dtype=np.float32)
        for path in self._items[row].categories:
            for ancestor, share in _ancestors(path):
                rows = self._members[ancestor]
                relevance[rows] = np.maximum(relevance[rows], share)
        return relevance
