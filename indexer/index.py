"""Inner-product search among the entries that came earlier than the query."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float16]

EXACT_UP_TO = 50_000  # entries; beyond it they are clustered, and only the nearest cells are read
_GONE = np.iinfo(np.int64).max
_ROUNDING = 1e-5  # how far FAISS's similarities may be from the exact ones
_SPARE = 2  # a GPU cannot filter, so FAISS is asked for this many times the neighbours
_QUERIES_AT_ONCE = 256
_ADDED_AT_ONCE = 50_000

# In queries × dimensions. By default FAISS takes 1,000 queries singly, at 4 times the cost.
faiss.cvar.distance_compute_blas_threshold = min(faiss.cvar.distance_compute_blas_threshold, 512)

log = logging.getLogger(__name__)


class Neighbour(NamedTuple):
    key: int
    similarity: float


class Index:
    """Each entry has a key, a unit vector and its place in the order of arrival. Not thread-safe.

    A key's vector never changes, and a GPU index cannot remove, so an entry keeps its slot.
    FAISS only proposes: the order comes from exact products, and so is the same on any device.
    """

    def __init__(self, dimensions: int, use_gpu: bool = True, exact_up_to: int = EXACT_UP_TO):
        self._gpu = faiss.StandardGpuResources() if use_gpu and faiss.get_num_gpus() else None
        self._slots: dict[int, int] = {}
        # By slot, with room to grow.
        self._keys, self._arrivals = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._vectors: Vectors = np.zeros((0, dimensions), np.float16)
        self._cluster_beyond = exact_up_to
        self._use(faiss.IndexFlatIP(dimensions))

    @property
    def size(self) -> int:
        """Removed entries included."""
        return len(self._slots)

    def put(self, keys: Sequence[int], vectors: Vectors, arrivals: Sequence[int]) -> None:
        """Add entries, or give those that it has a new place in the order."""
        slots = [self._slots.setdefault(key, len(self._slots)) for key in keys]
        if (short := len(self._slots) - len(self._keys)) > 0:
            room = short + len(self._keys) // 4
            self._keys = np.pad(self._keys, (0, room))
            self._arrivals = np.pad(self._arrivals, (0, room))
            self._vectors = np.pad(self._vectors, ((0, room), (0, 0)))
        self._keys[slots], self._vectors[slots], self._arrivals[slots] = keys, vectors, arrivals

    def remove(self, keys: Sequence[int]) -> None:
        self._arrivals[[self._slots[key] for key in keys if key in self._slots]] = _GONE

    def vectors(self, keys: Sequence[int]) -> Vectors:
        return self._vectors[[self._slots[key] for key in keys]]

    def search(
        self, queries: Vectors, k: int, before: Sequence[int] | None = None
    ) -> list[list[Neighbour]]:
        """For each query its `k` nearest, best first, among entries that arrived `before` it.

        Of equally near ones the earlier wins.
        """
        self.catch_up()
        limits = np.full(len(queries), _GONE) if before is None else np.asarray(before)
        found: dict[int, list[Neighbour]] = {}
        order = np.argsort(limits)
        for start in range(0, len(order), _QUERIES_AT_ONCE):
            rows, asked = order[start : start + _QUERIES_AT_ONCE], _SPARE * k
            proposed = self._propose(queries[rows].astype(np.float32), asked)
            while True:
                for row, similarities, slots in zip(rows.tolist(), *proposed, strict=True):
                    best = self._best(queries[row], slots[slots >= 0], limits[row], k)
                    clear = len(best) == k and best[-1].similarity > similarities[-1] + _ROUNDING
                    if clear or slots[-1] < 0:
                        found[row] = best
                # Short of neighbours, or tied with those that FAISS cut off.
                if not len(rows := rows[[row not in found for row in rows.tolist()]]):
                    break
                asked *= 4
                proposed = self._search_earlier(queries[rows], asked, limits[rows].max())
        return [found[row] for row in range(len(queries))]

    def _propose(self, queries: NDArray[np.float32], asked: int) -> Any:
        if self._gpu:
            with self._or_without_gpu():
                return self._on_gpu.search(queries, asked)
        return self._cpu.search(queries, asked)

    def _best(
        self, query: Vectors, slots: NDArray[np.int64], limit: int, k: int
    ) -> list[Neighbour]:
        slots = slots[self._arrivals[slots] < limit]
        # Products and sums of half-precision numbers below 1 fit a double, so these are exact.
        similarities = self._vectors[slots].astype(float) @ query.astype(float)
        order = np.lexsort((self._arrivals[slots], -similarities))[:k]
        return list(map(Neighbour, self._keys[slots[order]].tolist(), similarities[order].tolist()))

    def _search_earlier(self, queries: Vectors, asked: int, limit: int) -> Any:
        earlier = self._arrivals[: len(self._slots)] < limit
        bits, options = np.packbits(earlier, bitorder="little"), faiss.SearchParametersIVF()
        options.sel = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        # The fewer are eligible, the more cells it takes to see as many of them.
        options.nprobe = _probes(len(earlier)) * len(earlier) // max(1, int(earlier.sum()))
        return self._cpu.search(queries.astype(np.float32), asked, params=options)

    def catch_up(self) -> None:
        """Hand FAISS what was put, as the next search would."""
        count = len(self._slots)
        if count > self._cluster_beyond:
            self._use(_clustered(self._vectors[:count]))
            self._cluster_beyond = 2 * count
        for start in range(self._cpu.ntotal, count, _ADDED_AT_ONCE):
            part = self._vectors[start : min(start + _ADDED_AT_ONCE, count)].astype(np.float32)
            self._cpu.add(part)
            if self._gpu:
                with self._or_without_gpu():
                    self._on_gpu.add(part)

    def _use(self, empty: Any) -> None:
        self._cpu = empty
        if self._gpu:
            with self._or_without_gpu():
                self._on_gpu: Any = faiss.index_cpu_to_gpu(self._gpu, 0, empty)

    @contextmanager
    def _or_without_gpu(self) -> Iterator[None]:
        """The CPU has a whole copy. FAISS reports a lack of GPU memory as a RuntimeError."""
        try:
            yield
        except RuntimeError as error:
            log.warning("the question index goes on without the GPU: %s", error)
            self._on_gpu = self._gpu = None


def _probes(count: int) -> int:
    """Cells to read for a recall of 0.99: the more entries, the nearer a query's neighbours."""
    return round(380 / float(count ** (1 / 6)))


def _clustered(vectors: Vectors) -> Any:
    """An empty index with cells that suit these vectors."""
    count, dimensions = vectors.shape
    cells = int(2 * count**0.5)
    index: Any = faiss.index_factory(dimensions, f"IVF{cells},SQfp16", faiss.METRIC_INNER_PRODUCT)
    index.by_residual, index.nprobe, index.cp.min_points_per_centroid = False, _probes(count), 1
    index.train(vectors[:: max(1, count // (50 * cells))].astype(np.float32))
    return index
