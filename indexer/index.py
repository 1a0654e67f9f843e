"""Exact inner-product search among the entries that came earlier than the query."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_GONE = np.iinfo(np.int64).max
_DECIMALS = 5  # similarities that differ only by rounding error tie, and the earlier entry wins
_SPARE = 4  # FAISS cannot filter on a GPU, so it is asked for this many times the neighbours
_QUERIES_AT_ONCE = 256


class Neighbour(NamedTuple):
    id: str
    similarity: float


class Index:
    """Each entry has an id, a unit vector and its place in the order of arrival. Not thread-safe.

    A GPU index cannot remove, so a changed entry takes a new slot and its old one is marked gone.
    """

    def __init__(self, dimensions: int, use_gpu: bool = True) -> None:
        self._index: Any = faiss.IndexFlatIP(dimensions)
        if use_gpu and faiss.get_num_gpus() > 0:
            self._resources = faiss.StandardGpuResources()  # must live as long as the index
            self._index = faiss.index_cpu_to_gpu(self._resources, 0, self._index)
        self._ids: list[str] = []
        self._slots: dict[str, int] = {}
        self._arrivals = np.zeros(0, dtype=np.int64)  # by slot; may be longer than is used

    def put(self, ids: Sequence[str], vectors: Vectors, arrivals: Sequence[int]) -> None:
        """Add entries, or replace those with the same ids."""
        self.remove(ids)
        first, end = len(self._ids), len(self._ids) + len(ids)
        if end > len(self._arrivals):
            self._arrivals = np.resize(self._arrivals, 2 * end)
        self._index.add(vectors)
        self._arrivals[first:end] = arrivals
        self._ids += ids
        self._slots.update(zip(ids, range(first, end), strict=True))

    def remove(self, ids: Sequence[str]) -> None:
        self._arrivals[[self._slots.pop(each) for each in ids if each in self._slots]] = _GONE

    def vectors(self, ids: Sequence[str]) -> Vectors:
        return self._stored(np.array([self._slots[each] for each in ids], dtype=np.int64))

    def search(
        self, queries: Vectors, k: int, before: Sequence[int] | None = None
    ) -> list[list[Neighbour]]:
        """For each query its `k` nearest, best first, among entries that arrived `before` it."""
        if not self._slots:
            return [[] for _ in queries]
        limits = np.full(len(queries), _GONE) if before is None else np.asarray(before)
        found = []
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            part = slice(start, start + _QUERIES_AT_ONCE)
            found += self._search(queries[part], k, limits[part])
        return found

    def _search(self, queries: Vectors, k: int, limits: NDArray[np.int64]) -> list[list[Neighbour]]:
        asked = min(_SPARE * k, len(self._ids))
        similarities, slots = self._index.search(queries, asked)
        found = [self._best(*row, k) for row in zip(similarities, slots, limits, strict=True)]
        # Short of neighbours, or tied with those that FAISS cut off: look at every earlier entry.
        weakest = similarities[:, -1] + 10.0**-_DECIMALS
        unsure = [
            row
            for row, best in enumerate(found)
            if asked < len(self._ids) and (len(best) < k or best[-1].similarity <= weakest[row])
        ]
        if unsure:
            earlier = np.flatnonzero(self._arrivals[: len(self._ids)] < limits[unsure].max())
            products = queries[unsure] @ self._stored(earlier).T
            for row, similarity in zip(unsure, products, strict=True):
                found[row] = self._best(similarity, earlier, limits[row], k)
        return found

    def _best(
        self, similarities: Vectors, slots: NDArray[np.int64], limit: int, k: int
    ) -> list[Neighbour]:
        eligible = self._arrivals[slots] < limit
        rounded, slots = similarities[eligible].astype(float).round(_DECIMALS), slots[eligible]
        if len(slots) > k:
            close = rounded >= np.partition(rounded, -k)[-k]
            rounded, slots = rounded[close], slots[close]
        order = np.lexsort((self._arrivals[slots], -rounded))[:k]
        return list(map(Neighbour, [self._ids[n] for n in slots[order]], rounded[order].tolist()))

    def _stored(self, slots: NDArray[np.int64]) -> Vectors:
        if not len(slots):
            return np.zeros((0, self._index.d), dtype=np.float32)
        vectors: Vectors = self._index.reconstruct_batch(slots)
        return vectors
