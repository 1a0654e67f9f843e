"""Promoting, pinning, rolling back and splitting, and what is answered meanwhile."""

import json
import random
import threading

import pytest

from agristream import sample
from models.questions.comparer import Comparer
from schemas.errors import ModelError, RequestError
from schemas.requests import ListRequest
from store import registry, switches
from store.database import connect
from store.schema import migrate, migrating
from store.switches import Serving
from streams import live, switching
from streams.matches import Matcher
from streams.question_index import QuestionIndex
from streams.recommendations import Recommender
from streams.standby import standby
from tests import versions
from tests.harness import Store, click, eventually, produce, question
from tests.versions import CLICKS, ITEMS, SOILS, TREES

TEXTS = list(dict.fromkeys(p["text_a"] for p in sample.questions.pairs(random.Random(0), 80)))
QUESTIONS = [question(f"q{n}", text) for n, text in enumerate(TEXTS)]
ANSWERS = {
    "recommender": ("recommendations", ITEMS + CLICKS),
    "questions": ("matches", QUESTIONS),
    "crop": ("scores", SOILS),
    "height": ("scores", TREES),
}


def attending(store):
    query = """SELECT count(*) FROM pg_locks JOIN pg_database ON database = pg_database.oid
               WHERE objsubid = 2 AND mode = 'ShareLock' AND datname = current_database()"""
    return store.rows(query)[0][0]


@pytest.mark.parametrize("name", ANSWERS)
def test_a_rollback_restores_the_earlier_answers_exactly(store, name):
    result, events = ANSWERS[name]
    first, second = (versions.add(store.connection, name, seed) for seed in (0, 1))
    switching.promote(store.connection, first)
    for start in range(0, len(events), 7):  # so that the batches differ from those after it
        store.replay(events[start : start + 7])
        store.pipeline.refresh(store.connection, result)
    before = store.export(result)
    switching.promote(store.connection, second)
    assert json.dumps(store.export(result)).replace(second, first) != json.dumps(before)
    assert switching.roll_back(store.connection, name) == Serving(first, pinned=True)
    assert Store(store.connection).export(result) == before


def test_rollbacks_go_ever_further_back_past_what_was_dropped(store):
    db = store.connection
    a, b, c, d = (versions.add(db, "crop") for _ in range(4))
    for version in (a, b, c):
        assert not switching.promote(db, version).pinned
    assert switching.roll_back(db, "crop").version == b
    switching.unpin(db, "crop")
    switching.promote(db, d)
    with pytest.raises(RequestError, match="is serving"):
        switching.drop(db, d)
    switching.drop(db, b)
    assert [switching.roll_back(db, "crop").version for _ in range(2)] == [a, None]
    with pytest.raises(RequestError, match="nothing to roll back"):
        switching.roll_back(db, "crop")
    switching.unpin(db, "crop")
    assert switching.promote(db, c) == Serving(c, pinned=True)  # it has been live before


def test_a_split_is_sticky_and_the_same_for_stored_lists_and_requests(store):
    db = store.connection
    store.replay(ITEMS + CLICKS)
    control, trial = (versions.add(db, "recommender", seed) for seed in (0, 1))
    with pytest.raises(RequestError, match="needs a live recommender"):
        switching.split(db, trial, 0.3)
    switching.promote(db, control)

    def tried():
        lists = store.export("recommendations")
        return {each["user_id"] for each in lists if each["model_version"] == trial}

    switching.split(db, trial, 0.3)
    assert 30 < len(some := tried()) < 60
    store.replay([click(user, "sample-item-7", 10**8) for user in store.sequences()])
    assert tried() == some
    recommender = Recommender("auto")
    for user, stored in store.by_id("recommendations").items():
        page = recommender.answer(db, ListRequest(user_id=user))
        assert page.recommendation_id == stored["recommendation_id"]
    assert recommender.answer(db, ListRequest(viewed=["sample-item-7"])).model_version == control
    switching.split(db, trial, 0.6)
    assert tried() > some
    switching.stop_split(db)
    assert tried() == set()


def test_a_new_encoders_index_is_built_beforehand_and_catches_up(store, url, monkeypatch):
    store.replay(QUESTIONS)
    version, reader = versions.add(store.connection, "questions"), Matcher("auto")
    assert reader.look_up(store.connection, TEXTS[3])[0].question_id == "q3"
    built, embedded = [], []
    build, embed = QuestionIndex.__init__, Comparer.embed
    monkeypatch.setattr(Comparer, "embed", lambda c, ts: embedded.extend(ts) or embed(c, ts))
    monkeypatch.setattr(
        QuestionIndex,
        "__init__",
        lambda *given, **more: built.append(threading.get_ident()) or build(*given, **more),
    )

    class Meanwhile:
        def prepare(self, connection, name, version):
            store.replay([question("late", "米价多少")])  # so no lock is held
            assert store.by_id("matches")["late"]["model_version"].startswith("starter")

    def servers(connection):
        return [*store.pipeline.servers(connection), reader, Meanwhile()]

    with standby(url, servers), connect(url) as promoter:
        eventually(lambda: attending(store))
        switching.promote(promoter, version)
    assert len(embedded) == len({*embedded}) and "米价多少" in embedded
    store.replay([question("later", "米价多少")])
    match = store.by_id("matches")["later"]
    assert (match["model_version"], match["canonical_id"]) == (version, "late")
    assert reader.look_up(store.connection, "米价多少？")[0].question_id == "late"
    assert len(built) == 2 and threading.get_ident() not in built
    assert [space.split()[0] for (space,) in store.rows("SELECT DISTINCT space FROM vectors")] == [
        version
    ]


def test_a_version_that_a_running_process_cannot_load_does_not_go_live(store, url, monkeypatch):
    store.replay(SOILS[:1])
    version = versions.add(store.connection, "crop")

    def too_new(*_):
        raise ModelError("it needs a newer agristream")

    monkeypatch.setattr(live, "load", too_new)
    with standby(url, store.pipeline.servers):
        eventually(lambda: attending(store))
        with pytest.raises(ModelError, match=r"nothing is changed.*newer agristream"):
            switching.promote(store.connection, version)
    assert registry.live_version(store.connection, "crop") is None


def test_a_hundred_swaps_under_load_fail_nothing_and_mix_nothing(store, broker, command):
    db, right = store.connection, {}
    soils = [{key: each[key] for key in each if key != "crop"} for each in SOILS[:20]]
    store.replay(ITEMS + CLICKS[:60] + QUESTIONS[:8] + soils)
    pairs = {
        name: [versions.add(db, name, seed) for seed in (0, 1)]
        for name in ("crop", "recommender", "questions")
    }
    for version in pairs["crop"]:
        switching.promote(db, version)
        right[version] = [store.by_id("scores")[each["reading_id"]]["crops"] for each in soils]
    worker = command.start("worker")
    command.wait_until_idle()
    for swap in range(100):
        produce(
            broker, "readings", [{**s, "reading_id": f"{swap} {n}"} for n, s in enumerate(soils)]
        )
        produce(broker, "clicks", [click(f"u{n}", f"sample-item-{swap}", swap) for n in range(5)])
        if swap % 10 == 0:
            produce(broker, "questions", [question(f"s{swap}", TEXTS[swap // 10])])
        name = ("crop", "recommender", "crop", "recommender", "questions")[swap % 5]
        (other,) = {*pairs[name]} - {registry.live_version(db, name) or pairs[name][1]}
        switching.promote(db, other)
    command.wait_until_idle()
    assert command.stop(worker) == 0
    assert "paused" not in worker.output() and "failed" not in worker.output()
    assert (len(store.export("scores")), store.export("dead-letters")) == (2_020, [])
    published = [json.loads(record.value) for record in broker.read(["scores"])]
    loaded = [each for each in published if " " in each["reading_id"]]
    assert {each["crop_model_version"] for each in loaded} == {*pairs["crop"]}
    for each in loaded:
        assert (
            each["crops"] == right[each["crop_model_version"]][int(each["reading_id"].split()[1])]
        )
    for name, (result, _) in list(ANSWERS.items())[:2]:
        served = {each["model_version"] for each in store.export(result)}
        assert served == {registry.live_version(db, name)}


def test_a_database_from_before_switches_keeps_its_live_version_and_its_vectors(url, store):
    version = versions.add(store.connection, "crop")
    store.replay(QUESTIONS[:1])
    vectors = store.rows("SELECT space, vector FROM vectors")
    with connect(url) as connection, migrating(connection) as move_to:
        move_to("0005")
    store.connection.execute("UPDATE models SET live = true")
    store.connection.execute("UPDATE wordings SET space = %s, vector = %s", vectors[0])
    migrate(url)
    assert switches.serving(store.connection, "crop") == Serving(version)
    assert store.rows("SELECT space, vector FROM vectors") == vectors


def test_the_commands_say_what_serves(store, command):
    first, second = (versions.add(store.connection, "recommender") for _ in range(2))
    switching.promote(store.connection, first)
    said = command("models", "split", second, "--share", "0.25").stderr
    assert f"{first} is live, and {second} serves 25% of the users" in said
    assert "A/B split from" in command("models", "quality").stdout
    assert (
        "above 0 and below 1"
        in command("models", "split", second, "--share", "50", status=1).stderr
    )
    assert "is serving" in command("models", "drop", second, status=1).stderr
    assert "models unpin recommender" in command("models", "pin", "recommender").stderr
    assert [
        (m["live"], m["pinned"], m["trial_share"]) for m in command.rows("models", "--json")
    ] == [
        (True, True, None),
        (False, False, 0.25),
    ]
    assert "The fallback is live" in command("models", "rollback", "recommender").stderr
    assert "no A/B split" in command("models", "split", "--stop", status=1).stderr
    command("models", "drop", first, second)
    assert registry.versions(store.connection) == []
