"""The terms that the network has embeddings for, and each item as some of them."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from models.recommender.features import classes, words
from models.recommender.network import TERMS
from schemas.events import Item

_MOST = 50_000


def _terms(item: Item) -> Counter[str]:
    named = [*words(item.title), *(f"#{name}" for name in classes(item))]
    return Counter(2 * named + words(item.description))


def choose(items: Sequence[Item]) -> dict[str, float]:
    """Terms that two or more items have, each with its inverse document frequency."""
    counts = Counter(term for item in items for term in _terms(item))
    return {
        term: round(1 + math.log(len(items) / count), 3)
        for term, count in counts.most_common(_MOST)
        if count > 1
    }


class Vocabulary:
    def __init__(self, rarity: dict[str, float]) -> None:
        self._rarity = rarity
        self._numbers = {term: number for number, term in enumerate(rarity, 1)}
        self._items: list[Item] = []
        self._table = np.zeros((0, 2, TERMS), dtype=np.float32)

    def encode(self, items: Sequence[Item]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Each item's weightiest terms and their weights. Only changed items are read again."""
        table = np.zeros((len(items), 2, TERMS), dtype=np.float32)
        table[: len(self._table)] = self._table[: len(items)]
        for row, item in enumerate(items):
            if row >= len(self._items) or self._items[row] is not item:
                weighed = (
                    (self._numbers[term], (1 + math.log(count)) * self._rarity[term])
                    for term, count in _terms(item).items()
                    if term in self._numbers
                )
                best = sorted(weighed, key=lambda pair: -pair[1])[:TERMS]
                table[row] = np.transpose(best + [(0, 0.0)] * (TERMS - len(best)))
        self._items, self._table = list(items), table
        numbers, weights = table[:, 0].astype(np.int64), table[:, 1]
        return numbers, weights / np.linalg.norm(weights, axis=1, keepdims=True).clip(1e-9)
