"""The API as a process: its keys and port, outages, and the state that it leads to."""

import signal
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from store.database import connect
from store.schema import migrate
from tests.conftest import new_broker, pointed_at
from tests.harness import Command, Store, click, eventually, item, ok, refusal, same
from tests.ledger import Platform


def test_a_new_home_has_private_keys_and_a_port_of_its_own(alone, tmp_path_factory):
    (keys,) = alone.rows("keys", "--json")
    assert alone.rows("keys", "--json") == [keys]
    assert keys["admin"] in alone("keys").stdout
    (other,) = Command(tmp_path_factory.mktemp("other")).rows("keys", "--json")
    assert len({*keys.values(), *other.values()}) == 10
    assert [stat.S_IMODE(p.stat().st_mode) for p in alone.home.glob("api/*-key")] == [0o600] * 3


@pytest.mark.parametrize("given", [{"READ": "tiny-secret"}, {"READ": "s" * 30, "WRITE": "s" * 30}])
def test_a_short_or_shared_key_is_refused_unquoted(alone, given):
    alone.env |= {f"AGRISTREAM_{role}_KEY": key for role, key in given.items()}
    said = alone("serve", status=1).stderr
    assert f"AGRISTREAM_{[*given][-1]}_KEY" in said and given["READ"] not in said


def test_it_listens_where_it_is_told_and_ends_cleanly(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command.env |= {"AGRISTREAM_API_PORT": str(port), "AGRISTREAM_ADMIN_KEY": "k" * 24}
        assert "AGRISTREAM_API_PORT" in command("serve", status=1).stderr
    api = command.serve()
    assert api.keys["admin"] == "k" * 24 and ok(api.get("/key")) == {"role": "admin"}
    process = psutil.Process(api.process.pid)
    listening = [each.laddr for each in process.net_connections() if each.status == "LISTEN"]
    assert ("127.0.0.1", port) in listening and {each.ip for each in listening} == {"127.0.0.1"}

    # With no worker, Kafka has the event and nothing has applied it.
    assert not ok(api.post("/events?wait=true", json=click("u", "x", 0)))["applied"]
    assert ok(api.get("/overview"))["lag"] == 1
    assert process.cpu_percent(2) < 10
    assert command.stop(api.process, seconds=10) == 0
    assert "Traceback" not in api.process.output()


def seconds_to_503(ask):
    start = time.monotonic()
    response = ask()
    assert refusal(response)[0] == 503 and response.headers["Retry-After"]
    return time.monotonic() - start


def test_without_postgresql_reads_fail_quickly_and_events_still_reach_kafka(command, proxy):
    proxy.go_down()
    api = command.serve(ready=False)
    for _ in range(2):
        assert seconds_to_503(lambda: api.get("/recommendations")) < 1
        eventually(lambda: api.get("/health/ready").status_code == 503)
        assert ok(api.get("/health/live")) and ok(api.post("/events", json=click("u", "x", 0)))
        proxy.come_up()
        eventually(lambda: api.get("/health/ready").is_success)
        assert ok(api.get("/recommendations"))["items"] == []
        proxy.go_down()
    assert "Traceback" not in api.process.output()


def test_a_server_that_hangs_or_dies_gives_a_quick_503_and_is_found_again(alone):
    api = alone.serve("up")
    eventually(lambda: "The scheduler has started" in api.process.output())

    def send():
        return api.post("/events", json=[item("x"), click("u", "x", 0)])

    def read():
        return api.get("/recommendations")

    for server, needs_it, does_not in (("kafka", send, read), ("postgres", read, send)):
        main = psutil.Process(int((alone.home / server / "pid").read_text()))
        family = [main, *main.children()]
        try:
            for process in family:
                process.suspend()
            with ThreadPoolExecutor(8) as threads:
                assert max(threads.map(seconds_to_503, [needs_it] * 8)) < 6
            eventually(lambda: api.get("/health/ready").status_code == 503, 3)
            assert seconds_to_503(needs_it) < 0.5
            assert ok(does_not())
        finally:
            for process in family:
                process.resume()
        eventually(lambda ask=needs_it: ask().is_success)

    psutil.Process(int((alone.home / "kafka/pid").read_text())).kill()
    assert seconds_to_503(send) < 6
    eventually(lambda: send().is_success, 120)  # `up` starts it again
    eventually(lambda: read().json().get("items"))
    assert alone.stop(api.process, signal.SIGINT) == 0
    assert "Traceback" not in api.process.output()


def test_kafka_http_and_a_file_give_the_same_state(tmp_path_factory, servers, new_database):
    trees = [{"type": "reading", "species": "Abies nephrolepis", "dbh_cm": 20}] * 2  # with no id
    events = [*trees, *Platform(0).events(1_500)]
    events.sort(key=lambda each: each["type"] != "reading")  # a lone one is named by Kafka

    def by_http(command):
        api = command.serve()
        for start in range(0, len(events) - 100, 400):
            ok(api.post("/events", json=events[:-100][start : start + 400]))
        assert {api.post("/events", json=each).status_code for each in events[-100:]} <= {202, 400}

    def state(load):
        migrate(url := new_database())
        with pointed_at(tmp_path_factory.mktemp("way"), url, new_broker(servers)) as command:
            load(command)
            if command.status()["lag"]:
                command.start("worker")
                command.wait_until_idle()
        with connect(url) as connection:
            store = Store(connection)
            tables = ("items", "questions", "answers", "pairs", "readings")
            found = {
                name: store.rows(f"SELECT id, event FROM {name} ORDER BY 1") for name in tables
            }
            found |= {name: store.by_id(name) for name in ("sequences", "matches", "scores")}
            found["clicks"] = sorted(store.export("clicks"), key=lambda row: row["event_id"])
            found["lists"] = store.by_id("recommendations")
            return found | {"letters": sorted(e["reason"] for e in store.export("dead-letters"))}

    filed = state(lambda command: command("replay", command.log(events)))
    assert all(filed.values())
    for other in state(lambda command: command("send", command.log(events))), state(by_http):
        assert [name for name in filed if not same(filed[name], other[name])] == []
