"""Events that fail, and their way back."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from models.questions.model import Model
from schemas.decoding import Decoder
from schemas.errors import ServiceError
from schemas.events import Click, Forget
from schemas.results import Origin
from store import backlog, dead_letters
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
    def judge(self, pairs):
        return 1 / all("毒" not in a.wording for a, _ in pairs) and sound(self, pairs)

    sound = Model.judge
    monkeypatch.setattr(Model, "judge", judge)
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
        b'{"user_id": "u", "item_id": "\xb5\xbe"}',
        b'{"user_id": "u", "item_id": "cut sho',
        b'{"user_id": "u", "item_id": "%b"}' % (b"x" * 2_000_000),
        b'{"schema": {}, "payload": {"user_id": "u", "timestamp": 1}}',
        b'[{"user_id": "ann"}, {"user_id": "u"}]',
        b'{"type": "forget", "user_id": "u"}',
    ],
    ids=["NaN", "surrogate", "GBK", "cut short", "too large", "wrapped", "array", "forget"],
)
def test_an_erasure_blanks_a_letter_of_unknown_time_in_either_order(store, payload):
    def refuse(line):
        entry = Decoder([Click, Forget], Click)(payload, Origin(file="f", line=line))
        store.pipeline.replay(store.connection, [entry])

    refuse(1)
    store.replay([forget("other")])
    assert store.export("dead-letters")[0]["payload_base64"]
    store.replay([forget("u")])
    for line in (1, 2):
        refuse(line)
    letters = store.export("dead-letters")
    assert [(each["origin"]["line"], each["payload_base64"]) for each in letters] == [
        (1, ""),
        (2, ""),
    ]
    assert [
        body for (body,) in store.rows("SELECT body FROM outbox ORDER BY version") if body
    ] == letters


def test_a_closed_letter_is_not_published_past_an_erasure(store):
    store.replay([click("u", "", 0)])
    dead_letters.close(store.connection, dead_letters.open_ids(store.connection))
    assert store.rows("SELECT * FROM outbox") == []


def test_erasing_thousands_takes_no_time_for_each_pair(store):
    users = [f"u{n}" for n in range(5_000)]
    store.replay([click(user, "", 0) for user in users])
    backlog.add(store.connection, "recommendations", [f"u{n}" for n in range(300_000)])
    start = time.monotonic()
    store.replay([forget(user) for user in users])
    assert time.monotonic() - start < 5
    assert (backlog.size(store.connection), store.export("dead-letters")) == (295_000, [])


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
    assert "no dead letter has" in command("dead-letters", "drop", "%", status=1).stderr
    command("dead-letters", "drop", last["id"][:6])

    command.wait_until_idle()
    store.connection.execute("UPDATE offsets SET next_offset = 0")
    command.wait_until_idle()
    assert (store.sequences(), len(store.export("scores"))) == ({"u": ["x"]}, 1)
    assert store.by_id("recommendations")["u"]["items"][0]["item_id"] == "astray"
    assert store.export("dead-letters") == command.rows("dead-letters", "--json") == []


def test_a_letter_is_closed_only_once_its_event_applies_and_that_counts_once(command, store):
    picky = "CONSTRAINT picky CHECK ((event -> 'ph')::float NOT IN (3, 4))"
    store.connection.execute(f"ALTER TABLE readings ADD {picky}")
    log = command.log([{"type": "reading", "ph": 3}])
    command("replay", log)
    for ph in (4, 3):  # the second time it is the first letter again, which is closed
        (letter,) = command.rows("dead-letters", "--json")
        edit = {"id": letter["id"][:12], "event": letter["event"] | {"ph": ph}}
        mended = command.log([edit], "mended.jsonl")
        done = command("dead-letters", "resend", "--replay", "--from", mended, status=1)
        assert "picky" in done.stderr
    store.connection.execute("ALTER TABLE readings DROP CONSTRAINT picky")
    assert "1 applied" in command("dead-letters", "resend", "--replay", "--all").stderr
    command("replay", log)
    assert (len(store.export("scores")), store.export("dead-letters")) == (1, [])
