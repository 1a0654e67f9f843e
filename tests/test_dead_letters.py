"""Events that fail, and their way back."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from models.questions.fallback import Overlap
from schemas.decoding import Decoder
from schemas.errors import ServiceError
from schemas.events import Click
from schemas.results import Origin
from store import backlog
from store.database import connect
from streams.scores import Scorer
from tests.harness import EPOCH, Store, click, eventually, item, produce, question


def reading(key, ph=6):
    return {"type": "reading", "reading_id": key, "ph": ph}


def forget(user):
    return {"type": "forget", "user_id": user, "timestamp": EPOCH + 5}


@pytest.fixture
def break_scorer(monkeypatch):
    def break_it(fails, error=RuntimeError):
        def score(self, connection, readings):
            if any(map(fails, readings)):
                raise error("shapes differ")
            return sound(self, connection, readings)

        monkeypatch.setattr(Scorer, "score", score)

    sound = Scorer.score
    return break_it


@pytest.mark.parametrize("error", [RuntimeError, KeyError, ValueError])
def test_an_event_that_makes_a_model_fail_is_refused_alone(store, break_scorer, error):
    break_scorer(lambda each: each.ph == 3, error)
    (letter,) = store.replay([reading(n, ph=n) for n in range(6)])
    assert (letter.origin.line, "shapes differ" in letter.reason) == (4, True)
    assert list(store.by_id("scores")) == list("01245")
    assert store.rows("SELECT count(*) FROM readings") == [(5,)]
    assert store.rows("SELECT count(*) FROM outbox WHERE topic = 'scores'") == [(5,)]


@pytest.mark.parametrize("error", [RuntimeError, ValueError])
def test_a_model_that_fails_on_everything_refuses_nothing(store, break_scorer, error):
    break_scorer(lambda each: True, error)
    with pytest.raises(ServiceError, match="even sound readings"):
        store.replay([reading(n) for n in range(6)])
    assert store.export("dead-letters") == store.export("scores") == []


def test_a_failure_that_passes_refuses_nothing(store, break_scorer):
    failures = iter([True])
    break_scorer(lambda each: next(failures, False))
    assert (store.replay([reading("r")]), list(store.by_id("scores"))) == ([], ["r"])


def test_a_question_that_fails_leaves_no_trace_in_later_matches(store, monkeypatch):
    def judge(self, text, other, cosine):
        return 1 / ("毒" not in text) and sound(self, text, other, cosine)

    sound = Overlap.judge
    monkeypatch.setattr(Overlap, "judge", judge)
    (letter,) = store.replay([question(n, text) for n, text in enumerate(["稻", "稻毒", "稻瘟"])])
    assert "ZeroDivisionError" in letter.reason
    assert [each["question_id"] for each in store.by_id("matches")["2"]["candidates"]] == ["0"]


def test_a_stored_event_that_a_new_model_fails_on_holds_up_no_other(store, break_scorer, caplog):
    store.replay([reading(n, ph=n) for n in range(6)])
    store.connection.execute("DELETE FROM scores")
    backlog.add_all(store.connection, "scores")
    break_scorer(lambda each: each.ph == 3)
    assert [store.pipeline.refresh(store.connection, "scores") for _ in range(2)] == [6, 0]
    assert "1 scores failed" in caplog.text
    assert (len(store.export("scores")), backlog.failing(store.connection, "scores")) == (5, 1)
    break_scorer(lambda each: False)
    assert (len(store.export("scores")), backlog.size(store.connection)) == (6, 0)


@pytest.mark.parametrize(
    "payload",
    [
        b'{"user_id": "u", "item_id": "x", "timestamp": NaN}',
        b'{"item_id": "\\ud800", "user_id": "\\u0075"}',
        b'{"user_id": "u", "item_id": "\xb5\xbe", "timestamp": 1}',
        b'{"user_id": "u", "item_id": "cut sho',
        b'{"user_id": "u", "item_id": "%b"}' % (b"x" * 2_000_000),
    ],
    ids=["NaN", "surrogate", "GBK", "cut short", "too large"],
)
def test_an_erasure_finds_dead_letters_that_are_not_valid_json(store, payload):
    store.pipeline.replay(store.connection, [Decoder([Click], Click)(payload, Origin())])
    store.replay([forget("other")])
    assert len(store.export("dead-letters")) == 1
    store.replay([forget("u")])
    assert store.export("dead-letters") == store.rows("SELECT * FROM outbox WHERE bytes > 0") == []


def test_an_erasure_finds_a_refused_row_of_a_table(command, store):
    (command.folder / "clicks.csv").write_text("User ID,Item ID,Timestamp\nu,x,2020-01-01,more\n")
    assert "1 refused" in command("replay", "clicks.csv").stderr
    store.replay([forget("u")])
    assert store.export("dead-letters") == []


@pytest.mark.parametrize("step", [1, -1])
def test_a_dead_letter_and_an_erasure_in_overlapping_transactions(url, store, step):
    first, second = [click("u", "", 0), forget("u")][::step]
    done = threading.Event()
    with connect(url) as other, ThreadPoolExecutor() as pool, store.connection.transaction():
        store.replay([first])
        pool.submit(Store(other).replay, [second]).add_done_callback(lambda _: done.set())
        waiting = "SELECT FROM pg_locks WHERE NOT granted"
        eventually(lambda: done.is_set() or store.rows(waiting))
        store.connection.execute("COMMIT; BEGIN")
        assert done.wait(10)
    assert store.export("dead-letters") == []


def test_letters_are_listed_mended_sent_again_and_stay_closed(command, broker, store):
    untyped = {"user_id": "u", "timestamp": EPOCH}
    produce(broker, "clicks", [untyped, item("astray"), b"\x1b[2J\xff"])
    produce(broker, "readings", [{"ph": 40}])
    command.start("worker")
    command.wait_until_idle()
    listing = command("dead-letters").stdout
    assert "<= 14.0 - at `$.ph`" in listing
    assert "\x1b" not in listing
    assert "one of: ids, --all, --from" in command("dead-letters", "resend", status=1).stderr

    done = command("dead-letters", "resend", "--all", status=1)
    assert "1 sent again, 3 still refused" in done.stderr
    letters = command.rows("dead-letters", "--json")
    for letter in letters:
        if isinstance(letter["event"], dict):
            letter["event"] |= {"item_id": "x"} if letter["event"] == untyped else {"ph": 4.0}
    mended = command.log(letters, "mended.jsonl")
    assert (
        "2 sent again, 1 still"
        in command("dead-letters", "resend", "--from", mended, status=1).stderr
    )
    assert "2 not open" in command("dead-letters", "resend", "--from", mended, status=1).stderr
    (last,) = command.rows("dead-letters", "--json")
    assert "0 open dead letters" in command("dead-letters", "drop", "%", status=1).stderr
    command("dead-letters", "drop", last["id"][:6])

    command("rewind", broker.topic("clicks"), broker.topic("readings"))
    command.wait_until_idle()
    assert (store.sequences(), len(store.export("scores"))) == ({"u": ["x"]}, 1)
    assert store.by_id("recommendations")["u"]["items"][0]["item_id"] == "astray"
    assert store.export("dead-letters") == command.rows("dead-letters", "--json") == []


def test_a_letter_is_closed_only_once_its_event_applies(command, store):
    store.connection.execute("ALTER TABLE clicks ADD CONSTRAINT picky CHECK (item_id <> 'x')")
    log = command.log([click("u", "x", 0)])
    command("replay", log)
    (letter,) = command.rows("dead-letters", "--json")
    assert letter["event"] == json.loads(log.read_text())
    assert "picky" in command("dead-letters", "resend", "--replay", "--all", status=1).stderr
    store.connection.execute("ALTER TABLE clicks DROP CONSTRAINT picky")
    command("dead-letters", "resend", "--replay", letter["id"])
    assert (store.sequences(), store.export("dead-letters")) == ({"u": ["x"]}, [])
