import faiss
import numpy as np
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.index import Index
from store import outbox
from store.database import PART_BYTES, connect
from tests.harness import Store, question
from tests.ledger import Platform

BLAST, SHEATH = "水稻稻瘟病怎么防治？", "水稻纹枯病怎么防治？"


def answer(key, text):
    return {"type": "answer", "question_id": key, "text": text}


def candidates(match):
    return [each["question_id"] for each in match["candidates"]]


def test_the_fallback_merges_only_equal_wording_and_says_what_it_is(store):
    store.replay([question("1", BLAST), answer("1", "选抗病品种"), question("2", SHEATH)])
    store.replay([question("3", "水稻 稻瘟病怎么防治?"), question("4", "收购价格多少")])
    matches = store.export("matches")
    assert [each["verdict"] for each in matches] == ["new", "similar", "duplicate", "new"]
    assert [each["answer"] for each in matches] == [None, None, "选抗病品种", None]
    assert [candidates(each) for each in matches[:3]] == [[], ["1"], ["1", "2"]]
    assert {each["model_version"] for each in matches} == {"fallback-overlap"}


@pytest.mark.parametrize(
    "doses",
    [("1.5", "15"), ("-3", "3"), ("1-2", "12"), ("5%", "5"), (">7", "<7"), ("≥7", "≤7"),
     ("3—5", "35"), ("1、2", "12"), ("3×5", "35"), (".5", "5"), ("3, 5", "35")],
)  # fmt: skip
def test_another_number_is_another_question(store, doses):
    store.replay([question(n, f"每亩用{dose}够吗") for n, dose in enumerate(doses)])
    assert store.by_id("matches")["1"]["verdict"] == "similar"


def test_a_match_follows_a_late_answer_an_edit_and_a_withdrawal(store):
    store.replay([question("1", BLAST), question("2", BLAST)])
    store.replay([answer("1", "选抗病品种")])
    assert store.by_id("matches")["2"]["answer"] == "选抗病品种"
    store.replay([question("1", SHEATH)])
    assert store.by_id("matches")["2"]["answer"] is None
    store.replay([question("1", SHEATH, withdrawn=True)])
    assert [candidates(each) for each in store.export("matches")] == [[]]


def test_a_long_answer_to_many_duplicates_is_stored_and_sent_in_bounded_parts(store):
    store.replay([question(n, BLAST) for n in range(60)] + [answer(0, "稻" * 100_000)])
    assert sum(each["answer"] is not None for each in store.export("matches")) == 59
    sizes = [len(row.body.encode()) for row in outbox.take(store.connection, 2_000)]
    assert PART_BYTES <= sum(sizes) < PART_BYTES + max(sizes)


def test_a_question_sees_what_another_process_stored(url, store):
    store.replay([question("1", "收购价格多少")])
    with connect(url) as connection:
        Store(connection).replay([question("2", BLAST)])
    store.replay([question("3", BLAST)])
    assert candidates(store.by_id("matches")["3"])[0] == "2"


def test_a_rolled_back_batch_leaves_no_trace_in_the_index(store):
    store.replay([question("kept", SHEATH)])
    with store.connection.transaction():
        store.replay([question("lost", BLAST), question("kept", BLAST)], size=1)
        raise psycopg.Rollback
    store.replay([question("next", BLAST)])
    match = store.by_id("matches")["next"]
    assert (match["verdict"], candidates(match)) == ("similar", ["kept"])


keys, texts = st.integers(0, 7), st.text("稻瘟纹枯病", min_size=1, max_size=4)
events = st.builds(question, keys, texts, withdrawn=st.booleans()) | st.builds(answer, keys, texts)


@settings(max_examples=40)
@given(st.lists(events, max_size=16), st.integers(1, 5))
def test_matches_do_not_depend_on_the_batches(store, events, size):
    store.clear()
    store.replay(events)
    whole = store.export("matches")
    store.clear()
    store.replay(events, size)
    assert store.export("matches") == whole


def test_a_withdrawal_reaches_every_match_that_retrieved_the_question(store):
    events = [e for e in Platform().events(26_000) if e["type"] in ("question", "answer")]
    store.replay(events)
    whole = store.export("matches")
    store.clear()
    for start in range(0, len(events), 100):
        store.replay(events[start : start + 100])
        store.export("matches")
    assert store.export("matches") == whole


no_gpu = pytest.mark.skipif(not faiss.get_num_gpus(), reason="FAISS sees no GPU")


@pytest.mark.parametrize("use_gpu", [False, pytest.param(True, marks=no_gpu)])
@given(st.integers(0, 1000), st.integers(0, 150), st.integers(1, 6))
def test_the_index_agrees_with_exact_search_among_earlier_entries(use_gpu, seed, count, k):
    rng = np.random.default_rng(seed)
    vectors = rng.choice([-0.5, 0.5], (count, 4)).astype(np.float32)  # with many exact ties
    ids, index = [str(n) for n in range(count)], Index(4, use_gpu)
    index.put(ids, -vectors, range(count))
    index.put(ids, vectors, range(count))
    index.remove(ids[::5])
    for place, found in enumerate(index.search(vectors, k, before=range(count))):
        exact = sorted((-float(vectors[n] @ vectors[place]), n) for n in range(place) if n % 5)
        assert found == [(str(n), -negated) for negated, n in exact[:k]]
