"""How alike two items are by their metadata, from 0 to 1. Nothing here is learned from clicks."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from models.compiled import compiled
from models.recommender.features import classes, phrases, words
from models.recommender.sparse import (
    BUCKETS,
    Rows,
    Table,
    add_product,
    as_rows,
    pair_products,
    stack,
)
from schemas.events import Item

_MAX_TERMS = 128  # of each kind, for one item: the first ones
_COMMON = 2_000  # items. A word in more of them is not searched by
_NO_END = date(9000, 1, 1).toordinal()  # as catalogues write it
_GAP_DAYS = 365.0  # the gap between two ranges over which their relevance falls to 1/e of itself

Bag = NDArray[np.float32]  # (2, terms): each term's bucket, and its weight


class _Bags(NamedTuple):
    item: Item
    title: Bag
    text: Bag
    phrases: Bag
    classes: Bag
    shares: Bag


def _bag(weights: dict[str, float] | Counter[str]) -> Bag:
    kept = list(islice(weights, _MAX_TERMS))
    buckets = [zlib.crc32(term.encode()) % BUCKETS for term in kept]
    return np.array([buckets, [weights[term] for term in kept]], dtype=np.float32)


def _read(item: Item) -> _Bags:
    title, shares = words(item.title), classes(item)
    return _Bags(
        item,
        _bag(Counter(title)),
        _bag(Counter(title + words(item.description))),
        _bag(Counter(phrases(title))),
        _bag(Counter(shares.keys())),
        _bag(shares),
    )


def _tf_idf(bags: Iterable[Bag]) -> csr_array:
    """Rows of length 1."""
    matrix = stack(bags)
    rarity = 1 + np.log(matrix.shape[0] / (1 + np.bincount(matrix.indices)))
    matrix.data = (1 + np.log(matrix.data)) * rarity.astype(np.float32)[matrix.indices]
    matrix.data /= np.repeat(np.sqrt((matrix * matrix).sum(1)), np.diff(matrix.indptr))
    return matrix


class Content:
    """Of one edition of the catalogue. Only items that differ from `earlier` are read again.

    Given users' histories and candidates, a method answers (users, history, candidates).
    """

    def __init__(self, items: Sequence[Item], edition: object, earlier: "Content | None") -> None:
        known: list[_Bags] = earlier._bags if earlier else []
        self.edition = edition
        self._bags: list[_Bags] = [
            known[row] if row < len(known) and known[row].item is item else _read(item)
            for row, item in enumerate(items)
        ]
        self.title = _tf_idf(bags.title for bags in self._bags)
        self.text = _tf_idf(bags.text for bags in self._bags)
        self.phrases = _tf_idf(bags.phrases for bags in self._bags)
        self.classes = _tf_idf(bags.classes for bags in self._bags)
        self._members = stack(bags.classes for bags in self._bags)
        self._shares = stack(bags.shares for bags in self._bags)
        self._paths = _paths(items)
        self._by_word = self.text.T.tocsr()
        counts = np.diff(self._by_word.indptr)
        self._by_word.data[np.repeat(counts > _COMMON, counts)] = 0
        self._by_word.eliminate_zeros()
        self._start, self._end = _ranges(items)

    @cached_property
    def _by_class(self) -> csr_array:
        return self._members.T.tocsr()

    def add_worded_like(self, table: Table, mixtures: csr_array) -> None:
        """Of weighted sums of items, with every item that shares an uncommon word."""
        add_product(table, mixtures @ self.text, self._by_word)

    def taxonomy(self, history: Rows, candidates: Rows) -> Table:
        """How far down the history item's paths the candidate follows, as a mean of the paths."""
        return pair_products(self._shares, history, self._members, candidates)

    def same_topic(self, history: Rows, candidates: Rows) -> NDArray[np.bool_]:
        """Whether they have a whole path in common."""
        return pair_products(self._paths, history, self._paths, candidates) > 0

    def taxonomy_of_all(self, row: int) -> Table:
        return np.asarray((self._shares[[row]] @ self._by_class).toarray()[0])

    def time(self, history: Rows, candidates: Rows) -> Table:
        """Above 0.5 where the ranges intersect, at most 0.5 where they touch or lie apart."""
        found = np.zeros((*history.shape, candidates.shape[1]), dtype=np.float32)
        _relate(self._start, self._end, as_rows(history), as_rows(candidates), found)
        return found

    def time_of_all(self, row: int) -> Table:
        return np.ravel(self.time(np.array([[row]]), np.arange(len(self._start))[None]))

    def similarity(self, row: int) -> Table:
        """To every item. Years only weigh on what is alike already."""
        text, title, classes = (
            matrix @ matrix[[row]].toarray()[0] for matrix in (self.text, self.title, self.classes)
        )
        alike = 0.5 * text + 0.25 * title + 0.25 * classes
        return np.asarray(alike * (0.75 + 0.25 * self.time_of_all(row)), dtype=np.float32)


@compiled
def _relate(starts: Table, ends: Table, history: Rows, candidates: Rows, found: Table) -> None:
    for user in range(len(history)):
        for age, ours in enumerate(history[user]):
            start, end = starts[ours], ends[ours]
            if np.isnan(start):
                continue
            for place, theirs in enumerate(candidates[user]):
                other_start, other_end = starts[theirs], ends[theirs]
                shared = min(end, other_end) - max(start, other_start)  # negative: a gap
                spanned = max(end, other_end) - min(start, other_start)
                if np.isnan(other_start):
                    continue
                if (start < other_end and other_start < end) or spanned == 0:
                    found[user, age, place] = 0.5 + 0.5 * (shared + 1) / (spanned + 1)
                else:
                    found[user, age, place] = 0.5 * np.exp(min(shared, 0) / _GAP_DAYS)


def _paths(items: Sequence[Item]) -> csr_array:
    """Numbered and not hashed, because a reason rests on them."""
    numbers: dict[str, int] = {}
    paths = [numbers.setdefault(p.casefold(), len(numbers)) for i in items for p in i.categories]
    ends = np.cumsum([0, *(len(item.categories) for item in items)], dtype=np.int32)
    entries = np.ones(len(paths), np.float32), np.array(paths, np.int32), ends
    return csr_array(entries, (len(items), len(numbers) + 1))


def _ranges(items: Sequence[Item]) -> tuple[Table, Table]:
    """In days. A range with no end runs to the catalogue's latest past date."""
    days = np.array(
        [
            [day.toordinal() if day else np.nan for day in (item.start_date, item.end_date)]
            for item in items
        ],
        dtype=np.float32,
    )
    latest = days[days <= datetime.now(UTC).toordinal()].max(initial=0)
    start, end = days.T.copy()
    return start, np.maximum(start, np.where(end < _NO_END, end, latest))
