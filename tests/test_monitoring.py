"""Each role's metrics and logs."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from agristream.monitoring import sources
from agristream.settings import read_settings
from schemas.errors import AgristreamError, Unreachable
from store import outbox
from streams import delays
from streams.pipeline import Fetch
from tests.harness import click, entries, eventually, item, produce
from tests.prometheus import address, scrape


def sample(name, **labels):
    return REGISTRY.get_sample_value(f"agristream_{name}", labels) or 0


def test_a_fetch_is_counted_once_and_followed_until_its_list_is_published(store):
    connection, pipeline, labels = store.connection, store.pipeline, {"result": "recommendations"}
    store.replay([item("a"), item("b")])
    connection.execute("INSERT INTO offsets VALUES ('counted', 0, 'id', 0)")
    fetch = Fetch("counted", 0, 0, 5, entries([click("u", "a", 0), {}]), 3, time.time() - 100)
    count, seconds = (sample(f"result_delay_seconds_{n}", **labels) for n in ("count", "sum"))

    def observed():
        pipeline.delays.look(connection)
        return sample("result_delay_seconds_count", **labels) - count

    assert not any(pipeline.apply_fetches(connection, "clicks", [fetch]) for _ in range(2))
    outcomes = ("applied", "refused", "skipped")
    assert [sample("events_total", topic="counted", outcome=o) for o in outcomes] == [1, 1, 3]
    assert observed() == 0
    pipeline.refresh(connection, "recommendations")
    assert observed() == 0
    sent = outbox.take(connection, 10)
    store.replay([click("later", "a", 0), {"type": "reading", "ph": 6}])
    outbox.delete(connection, sent)
    assert (observed(), observed()) == (1, 1)
    assert 100 < sample("result_delay_seconds_sum", **labels) - seconds < 160


@given(st.lists(st.sampled_from(["enter", "compute", "publish"]), max_size=30), st.integers(0, 3))
def test_a_followed_batch_never_arrives_before_its_result(steps, ahead):
    backlog, sending = list(range(ahead + 1)), []
    entered, followed = ahead, delays._Followed("recommendations", 0, delays._BACKLOG)
    for step in [*steps, *["compute", "publish"] * 40]:
        if step == "enter":
            backlog.append(entered := entered + 1)
        elif step == "compute" and backlog:
            sending.append(backlog.pop(0))
        elif step == "publish" and sending:
            sending.pop(0)
        followed.advance([range(q[0], q[-1] + 1) if q else range(0) for q in (backlog, sending)])
        assert followed.queue != delays._PUBLISHED or ahead not in backlog + sending
    assert followed.queue == delays._PUBLISHED


def test_a_source_is_kept_and_one_that_hangs_or_fails_goes_missing(monkeypatch):
    monkeypatch.setattr(sources, "_WAIT_SECONDS", 0.2)
    reads, released = [], threading.Event()

    def read():
        reads.append(None)
        if len(reads) > 1 and released.wait(30):
            raise Unreachable("down")
        return ["first"]

    def scraped():
        source.refresh()
        return source.found()

    source = sources.Source("test", read, keep=1, longest=2)
    assert eventually(scraped) == scraped() == ["first"]
    assert len(reads) == 1
    eventually(lambda: scraped() is None, 10)
    assert len(reads) == 2
    released.set()
    eventually(lambda: scraped() is None and len(reads) > 2, 10)


def test_roles_share_a_home_and_show_an_outage(command, broker, proxy):
    def listed():
        found = (json.loads(path.read_text())[0] for path in command.home.glob("metrics/*.json"))
        return {
            each["labels"]["instance"]: f"http://{each['targets'][0]}/metrics" for each in found
        }

    clicks = broker.topic("clicks")
    produce(broker, "clicks", [click("u", "a", 0), click("u", "b", 1), b"{"])
    api = command.serve()
    served = address(api.process)
    for n in range(3):
        api.get("/users/sequence", params={"user_id": f"secret-{n}"})
        api.get(f"/secret-{n}")
        api.request("PROPFIND", "/key")
    found = scrape(served)
    assert found["http_requests_total{method=GET,route=other,status=404}"] == 3
    assert found["http_request_seconds_count{route=/v1/users/sequence}"] == 3
    assert not [name for name in found if "secret" in name or "PROPFIND" in name]
    eventually(lambda: scrape(served).get(f"lag_events{{topic={clicks}}}") == 3)  # with no worker

    worker, scheduler = command.start("worker"), command.start("scheduler")
    working = address(worker)
    addresses = {"api-1": served, "worker-1": working, "scheduler-1": address(scheduler)}
    assert listed() == addresses
    assert all(each.startswith("http://127.0.0.1:") for each in addresses.values())
    wanted = {
        f"events_total{{outcome=applied,topic={clicks}}}": 2,
        f"events_total{{outcome=refused,topic={clicks}}}": 1,
        f"lag_events{{topic={clicks}}}": 0,
        "dead_letters{}": 1,
        "published_total{result=dead-letters}": 1,
        "model_info{arm=live,model=crop,version=none}": 1,
    }
    eventually(lambda: scrape(working).items() >= wanted.items())
    eventually(lambda: scrape(addresses["scheduler-1"])["source_up{source=quality}"])

    proxy.go_down()
    down = {"source_up{source=postgresql}": 0, "paused{lane=publishing}": 1}
    eventually(lambda: scrape(working).items() >= down.items())
    assert "dead_letters{}" not in scrape(working)
    proxy.come_up()
    eventually(lambda: scrape(working).items() >= {k: 1 - v for k, v in down.items()}.items())

    command.stop(worker, signal.SIGKILL)
    records = [json.loads(line) for line in worker.output().splitlines()]
    assert all(each.keys() >= {"time", "level", "logger", "role", "message"} for each in records)
    assert {("publishing", "WARNING")} <= {(each.get("lane"), each["level"]) for each in records}

    command.env["AGRISTREAM_LOG_FORMAT"] = "text"
    successor, second = (command.start("worker") for _ in range(2))
    now = {address(successor), address(second)}
    assert {listed()["worker-1"], listed()["worker-2"]} == now
    assert successor.output().startswith("Metrics are at")
    assert [command.stop(each) for each in (successor, second, scheduler, api.process)] == [0] * 4
    assert listed() == {}


def test_a_port_that_is_taken_is_an_error_and_off_opens_none(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command.env["AGRISTREAM_METRICS_PORT"] = port = str(taken.getsockname()[1])
        record = json.loads(command("scheduler", status=1).stderr)
        assert (record["level"], "AGRISTREAM_METRICS_PORT" in record["message"]) == ("ERROR", True)
    assert address(command.start("scheduler")) == f"http://127.0.0.1:{port}/metrics"
    command.env["AGRISTREAM_METRICS_PORT"] = "off"
    quiet = command.start("scheduler")
    eventually(lambda: "has started" in quiet.output())
    assert "Metrics" not in quiet.output()


@pytest.mark.parametrize("port", ["0", "65536", "http", "-1"])
def test_a_wrong_port_is_explained(monkeypatch, port):
    monkeypatch.setenv("AGRISTREAM_METRICS_PORT", port)
    with pytest.raises(AgristreamError, match="AGRISTREAM_METRICS_PORT: give a port"):
        read_settings()


def test_any_text_and_a_crash_stay_on_one_line():
    text = '稻 %s %(x)d "\n{"level": "forged"}\x1b[2J\x9b'
    script = (
        "import warnings; from agristream.monitoring import logs;"
        "from agristream.terminal import say;"
        f"logs.as_json(['worker']); say({text!r}); warnings.warn('old'); 1 / 0"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    said, warned, crashed = map(json.loads, done.stderr.splitlines())
    assert (said["message"], warned["level"], done.returncode) == (text, "WARNING", 1)
    assert crashed["exception"].endswith("ZeroDivisionError: division by zero")
