"""The FAISS index, with exact search as the oracle."""

from types import SimpleNamespace

import faiss
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer.index import Index

no_gpu = pytest.mark.skipif(not faiss.get_num_gpus(), reason="FAISS sees no GPU")
devices = pytest.mark.parametrize("use_gpu", [False, pytest.param(True, marks=no_gpu)])


@devices
@given(st.integers(0, 1000), st.integers(0, 150), st.integers(1, 6), st.sampled_from([40, 1000]))
def test_it_agrees_with_exact_search_among_earlier_entries(use_gpu, seed, count, k, exact_up_to):
    """So few entries have fewer cells than are read, so the clustered index is exact too."""
    rng = np.random.default_rng(seed)
    vectors = rng.choice([-0.5, 0.5], (count, 4)).astype(np.float16)  # with many exact ties
    index, arrivals = Index(4, use_gpu, exact_up_to), rng.permutation(count).tolist()
    index.put(range(count // 2), vectors[: count // 2], range(count // 2))
    assert len(index.search(vectors, k)) == count
    index.put(range(count), vectors, arrivals)
    index.remove([-1, *range(0, count, 5)])
    for place, found in enumerate(index.search(vectors, k, before=arrivals)):
        earlier = [n for n in range(count) if n % 5 and arrivals[n] < arrivals[place]]
        exact = sorted((-float(vectors[n] @ vectors[place]), arrivals[n], n) for n in earlier)
        assert found == [(n, -negated) for negated, _, n in exact[:k]]


@devices
def test_once_clustered_it_finds_the_neighbours_of_early_and_of_late_entries(use_gpu):
    rng, count = np.random.default_rng(0), 20_000
    vectors = rng.normal(size=(300, 32))[rng.integers(300, size=count)]
    vectors += rng.normal(scale=0.6, size=vectors.shape)
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
    index = Index(32, use_gpu, exact_up_to=5_000)
    for start in range(0, count, 4_000):  # it is clustered, added to, and clustered anew
        index.put(part := range(start, start + 4_000), vectors[start : start + 4_000], part)
        index.search(vectors[:1], 1)
    everything = vectors.astype(np.float32)
    for places in (range(20, 220), range(count - 200, count)):
        hits = 0
        for place, found in zip(places, index.search(vectors[places], 10, places), strict=True):
            exact = np.argsort(everything[:place] @ everything[place])[-10:]
            hits += len({each.key for each in found} & {*exact})
        assert hits >= 0.98 * 10 * len(places)


@pytest.mark.parametrize("step", ["add", "search"])
def test_it_goes_on_without_a_gpu_that_runs_out_of_memory(step, monkeypatch, caplog):
    """A stand-in for the GPU's copy, so this runs anywhere."""

    def refuse(*_):
        raise RuntimeError("StandardGpuResources: alloc fail: out of memory")

    full = SimpleNamespace(**{"add": lambda part: None, step: refuse})
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", lambda *_: full, raising=False)
    index, vectors = Index(4), np.eye(4, dtype=np.float16)
    index.put([5, 6, 7, 8], vectors, range(4))
    assert [found[0].key for found in index.search(vectors, 1)] == [5, 6, 7, 8]
    assert caplog.text.count("without the GPU") == 1
