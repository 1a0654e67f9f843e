"""The whole system, from a new home to answers, and the same again from its recorded log."""

import re
import signal
import time

import httpx
import pytest

from agristream import sample
from agristream.local.postgres import Postgres
from store.database import connect
from tests.harness import Command, bearer, click, eventually, ok, same


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Command(tmp_path_factory.mktemp("demo")) as command:
        for name in ("models", "schemas", "store"):
            (command.folder / f"{name}.py").write_text(
                "raise SystemExit('someone else wrote this')"
            )
        process = command.start("demo", "--once")
        eventually(lambda: "Services are up" in process.output() or process.poll(), 300)
        start = time.monotonic()
        assert process.wait(300) == 0, process.output()
        command.seconds, command.output = time.monotonic() - start, process.output()
        yield command


@pytest.mark.soak  # it needs a quiet machine; elsewhere the fixture's five minutes are the limit
def test_the_demo_takes_under_three_minutes(demo):
    assert demo.seconds < 180


def test_the_demo_shows_four_answers_from_trained_models(demo):
    for expected in (
        "Recommendations for sample-visitor (recommender-1)",
        "questions-2 is live",
        "verdict     duplicate",
        "打捞菌核，适时晒田",
        "Crop ranking (crop-3)",
        "Tree height (height-4)",
        "90% interval",
        "synthetic",
    ):
        assert expected in demo.output
    assert re.search(r"\d+ of \d+ epochs", demo.output)  # which ones show depends on the clock
    assert "#key=" not in demo.output and "The scheduler has" not in demo.output
    assert not demo.processes()


def test_the_demo_that_stays_prints_a_link_that_signs_in(demo):
    process = demo.start("demo")
    eventually(lambda: "The scheduler has started" in process.output() or process.poll(), 180)
    address, key = re.search(r"(http://\S+)#key=(\w+)", process.output()).groups()
    with httpx.Client(base_url=address, headers=bearer(key), trust_env=False) as client:
        assert "console/app.js" in client.get("/").text
        assert ok(client.get("/v1/key")) == {"role": "admin"}
        assert ok(client.get("/v1/questions/review"))["rows"]
    assert demo.stop(process, signal.SIGINT) == 0
    assert "Traceback" not in process.output() and "Training" not in process.output()


def by_name(row):
    """Neighbours in a ranking may swap where their numbers are that close."""
    for ranking in ("items", "crops", "candidates"):
        row.get(ranking, []).sort(key=lambda entry: next(iter(entry.values())))
    return row


def test_the_recorded_demo_replays_to_the_same_state_with_no_broker(demo, tmp_path, url, store):
    log = tmp_path / "demo.jsonl.gz"
    services = demo.start("services")
    demo("record", log)
    with connect(Postgres(demo.home).url) as original:
        for table in ("models", "switches"):
            with (
                original.cursor().copy(f"COPY {table} TO STDOUT") as source,
                store.connection.cursor().copy(f"COPY {table} FROM STDIN") as target,
            ):
                for block in source:
                    target.write(block)
        tables = ("items", "questions", "answers", "pairs", "readings")
        query = (
            " UNION ALL ".join(f"SELECT id, event::text FROM {t}" for t in tables)
            + " ORDER BY 1, 2"
        )
        stored = original.execute(query).fetchall()
    assert demo.stop(services) == 0

    replayed = Command(tmp_path, DATABASE_URL=url)
    replayed("replay", log)
    assert store.rows(query) == stored
    for name, key in [
        ("clicks", "event_id"),
        ("sequences", "user_id"),
        ("recommendations", "user_id"),
        ("matches", "question_id"),
        ("scores", "reading_id"),
    ]:
        ours, theirs = ({r[key]: r for r in each.rows("export", name)} for each in (demo, replayed))
        assert ours.keys() == theirs.keys() != set()
        assert [key for key in ours if not same(by_name(ours[key]), by_name(theirs[key]))] == [], (
            name
        )
    assert demo.rows("export", "dead-letters") == replayed.rows("export", "dead-letters") == []


def test_ctrl_c_during_training_stops_everything(alone):
    process = alone.start("demo")
    eventually(lambda: "Training questions" in process.output(), 300)
    assert alone.stop(process, signal.SIGINT) == 130
    assert "Traceback" not in process.output()
    assert not alone.processes()


def test_the_demo_keeps_out_of_real_data(command):
    command("replay", command.log([click("u", "x", 0)]))
    assert "would mix synthetic" in command("demo", "--once", status=1).stderr
    assert command.status()["lag"] == 0


def test_the_sample_is_seeded():
    assert sample.events(3) == sample.events(3) != sample.events(4)
