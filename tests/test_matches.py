import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.questions.comparer import Comparer
from models.questions.model import Model
from schemas.lexicon import Entry
from store import lexicon, outbox
from store.database import PART_BYTES, connect
from store.schema import migrate, migrating
from tests.harness import Store, question
from tests.ledger import Platform

BLAST, SHEATH = "水稻稻瘟病怎么防治？", "水稻纹枯病怎么防治？"


def answer(key, text):
    return {"type": "answer", "question_id": key, "text": text}


def pair(a, b, label):
    return {"type": "pair", "text_a": a, "text_b": b, "label": label}


def candidates(match):
    return [each["question_id"] for each in match["candidates"]]


def outcomes(store):
    return {
        key: (match["verdict"], match["canonical_id"], match["answer"])
        for key, match in store.by_id("matches").items()
    }


@pytest.fixture
def neighbours_only(monkeypatch):
    """A model to which two texts are duplicates if they differ in at most one place."""

    def judge(self, pairs):
        apart = [sum(map(str.__ne__, a.wording, b.wording, strict=False)) for a, b in pairs]
        return [(1 - n / 50, "duplicate") if n <= 1 else (0.3, "similar") for n in apart]

    monkeypatch.setattr(Model, "judge", judge)


def test_on_the_first_day_a_paraphrase_gets_the_answer_and_another_disease_does_not(store):
    store.replay([question("1", BLAST), answer("1", "选抗病品种"), question("2", SHEATH)])
    store.replay(
        [question("3", "請問老師，稻子得了火燒瘟咋治？謝謝"), question("4", "收购价格多少")]
    )
    first, sheath, blast, price = store.export("matches")
    assert (first["verdict"], first["candidates"], price["verdict"]) == ("new", [], "new")
    assert (sheath["answer"], sheath["canonical_id"]) == (None, "2")
    assert sheath["candidates"][0]["evidence"] == {
        "basis": "model",
        "shared": {"word": ["水稻"], "asks": ["方法", "处理"]},
        "only_a": {"disease": ["纹枯病"]},
        "only_b": {"disease": ["稻瘟病"]},
    }
    assert (blast["verdict"], blast["canonical_id"]) == ("duplicate", "1")
    assert (blast["answer"], blast["answer_question_id"]) == ("选抗病品种", "1")
    assert blast["model_version"].startswith("starter-")


def test_small_differences_do_not_chain_unlike_questions_into_one_group(store, neighbours_only):
    texts = ["甲甲甲", "甲甲乙", "甲乙乙", "乙乙乙"]
    store.replay([*map(question, "abcd", texts, strict=True), answer("a", "一"), answer("b", "二")])
    assert outcomes(store) == {
        "a": ("new", "a", None),
        "b": ("duplicate", "a", "一"),
        "c": ("similar", "c", None),
        "d": ("duplicate", "c", None),
    }
    store.replay([question("a", texts[0], withdrawn=True)])
    assert outcomes(store) == {
        "b": ("new", "b", None),
        "c": ("duplicate", "b", "二"),
        "d": ("similar", "d", None),
    }


def test_copies_of_one_question_crowd_out_no_other_and_any_of_them_may_be_answered(store):
    store.replay([question(f"{n:02}", SHEATH) for n in range(30)] + [question("30", BLAST)])
    store.replay([question("31", SHEATH), question("32", "水稻纹枯病怎么预防")])
    store.replay([answer("20", "晒田")])
    assert {*candidates(store.by_id("matches")["32"])} == {"00", "30"}
    found = outcomes(store)
    assert (found["19"], found["31"]) == (("duplicate", "00", None), ("duplicate", "00", "晒田"))


def test_an_experts_label_corrects_the_match_in_its_own_transaction(store):
    folk = "叶子上全是两头尖的斑咋办"
    store.replay([question("1", BLAST), answer("1", "打药"), question("2", BLAST + "!")])
    store.replay([question("3", folk), question("4", "稻瘟病咋治")])

    def stored(key):
        ((match,),) = store.rows(f"SELECT body FROM matches WHERE id = '{key}'")
        return match["verdict"], match["canonical_id"], match["answer"]

    assert (stored("3")[2], stored("4")[2]) == (None, "打药")
    store.replay([pair(BLAST, folk, 1), pair("请问稻瘟病咋治？", BLAST, 0)])
    assert stored("3") == ("duplicate", "1", "打药")
    assert stored("4")[1:] == ("4", None)
    store.replay([question("5", folk), pair(BLAST, "请问稻瘟病咋治？", 1)])
    assert stored("4") == stored("5") == ("duplicate", "1", "打药")


def test_a_rejection_keeps_a_question_out_of_the_whole_group(store, neighbours_only):
    store.replay(
        [*map(question, "abc", ["甲甲甲", "甲甲乙", "甲甲丙"], strict=True), answer("a", "一")]
    )
    store.replay([pair("甲甲乙", "甲甲丙", 0)])
    assert outcomes(store)["c"] == ("similar", "c", None)


def test_a_confirmation_lets_a_question_into_the_group(store, neighbours_only):
    store.replay(
        [*map(question, "abc", ["甲甲甲", "甲甲乙", "丙丙丙"], strict=True), answer("a", "一")]
    )
    store.replay([pair("甲甲乙", "丙丙丙", 1)])
    assert outcomes(store)["c"] == ("duplicate", "a", "一")


def test_a_group_that_is_out_of_date_hands_over_no_answer(store):
    folk, other = "稻子得了火烧瘟咋治", "叶子上全是两头尖的斑咋办"
    store.replay([question("head", BLAST), question("member", folk), pair(folk, other, 1)])
    store.replay([question("head", SHEATH), answer("head", "晒田")])
    store.replay([question("same", folk), question("confirmed", other)])
    assert store.rows("SELECT id FROM matches WHERE body ->> 'answer' IS NOT NULL") == []


@pytest.mark.parametrize("size", [1, 10])
def test_an_answer_is_to_the_wording_that_it_followed(store, size):
    events = [question("1", BLAST), answer("1", "三环唑"), question("1", SHEATH)]
    for _ in range(2):
        store.replay([*events, question("2", SHEATH)], size)
        assert outcomes(store)["2"] == ("duplicate", "1", None)
    store.replay([answer("1", "晒田"), question("1", f"请问{SHEATH}")], size)
    assert outcomes(store)["2"] == ("duplicate", "1", "晒田")


def test_a_confirmation_of_a_vague_text_holds_for_no_later_asker(store):
    store.replay([question("1", BLAST), answer("1", "打药"), pair("这是什么病", BLAST, 1)])
    store.replay([question("2", "请问这是什么病？")])
    assert outcomes(store)["2"][1:] == ("2", None)


def test_the_same_wording_is_a_candidate_however_many_others_have_its_vector(store):
    store.replay([question(n, "纹枯病怎么治" + "呀" * n) for n in range(13)])
    store.replay([question("again", "纹枯病怎么治" + "呀" * 12)])
    assert candidates(store.by_id("matches")["again"])[0] == "12"


def test_only_a_groups_first_answer_makes_its_members_due(store):
    store.replay([question(n, BLAST) for n in range(20)] + [answer(3, "打药")])
    store.export("matches")
    store.replay([answer(5, "打药")])
    assert store.rows("TABLE backlog") == []


def test_a_restart_embeds_nothing_again_but_a_new_lexicon_does(store, monkeypatch):
    store.replay([question("1", BLAST), question("2", "水稻鬼火病怎么防治")])
    assert outcomes(store)["2"][0] != "duplicate"
    embedded, embed = [], Comparer.embed
    monkeypatch.setattr(Comparer, "embed", lambda c, ts: embedded.extend(ts) or embed(c, ts))
    Store(store.connection).replay([question("3", SHEATH), question("4", BLAST)])
    assert embedded == [SHEATH]
    lexicon.replace(store.connection, [Entry(category="disease", name="稻瘟病", synonyms="鬼火病")])
    assert outcomes(store)["2"] == ("duplicate", "1", None)
    assert len(embedded) == 4


def test_a_database_from_before_wordings_gets_them_with_its_answers_and_labels(url, store):
    store.replay([question("1", BLAST), answer("1", "打药"), question("2", SHEATH, withdrawn=True)])
    store.replay([question("3", "米价多少"), pair("米价多少", BLAST, 1), pair(BLAST, BLAST, 1)])
    before = store.export("matches")
    store.connection.execute("DELETE FROM matches")
    with connect(url) as connection, migrating(connection) as move_to:
        move_to("0003")
    migrate(url)
    assert Store(store.connection).export("matches") == before
    assert before[1]["answer"] == "打药"


def test_a_withdrawn_questions_vector_is_deleted(store):
    store.replay([question("1", BLAST)])
    store.replay([question("1", BLAST, withdrawn=True)])
    assert store.rows("TABLE vectors") == []


@pytest.mark.parametrize(
    "doses",
    [("1.5", "15"), ("-3", "3"), ("1-2", "12"), ("5%", "5"), (">7", "<7"), ("≥7", "≤7"),
     ("3—5", "35"), ("1、2", "12"), ("3×5", "35"), (".5", "5"), ("3, 5", "35")],
)  # fmt: skip
def test_another_number_is_another_question(store, doses):
    store.replay([question(n, f"每亩用{dose}够吗") for n, dose in enumerate(doses)])
    assert store.by_id("matches")["1"]["verdict"] != "duplicate"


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
    assert (match["canonical_id"], candidates(match)) == ("next", ["kept"])


keys, texts = st.integers(0, 7), st.text("甲乙", min_size=3, max_size=3)
events = st.one_of(
    st.builds(question, keys, texts),
    st.builds(question, keys, texts, withdrawn=st.booleans()),
    st.builds(answer, keys, texts),
    st.builds(pair, texts, texts, st.integers(0, 1)),
)


@settings(max_examples=60)
@given(st.lists(events, min_size=6, max_size=24), st.integers(1, 5))
def test_matches_and_groups_do_not_depend_on_the_batches(store, neighbours_only, events, size):
    store.clear()
    store.replay(events)
    whole = store.export("matches")
    store.clear()
    store.replay(events, size)
    assert store.export("matches") == whole
    by_id = {match["question_id"]: match for match in whole}
    for match in whole:
        same = [c["question_id"] for c in match["candidates"] if c["verdict"] == "duplicate"]
        assert match["canonical_id"] in (match["question_id"], *same)
        assert by_id[match["canonical_id"]]["canonical_id"] == match["canonical_id"]
        assert match["answer_question_id"] in (None, *same)


def test_a_withdrawal_reaches_every_match_that_retrieved_the_question(store):
    events = [e for e in Platform().events(26_000) if e["type"] in ("question", "answer")]
    store.replay(events)
    whole = store.export("matches")
    store.clear()
    for start in range(0, len(events), 100):
        store.replay(events[start : start + 100])
        store.export("matches")
    assert store.export("matches") == whole
