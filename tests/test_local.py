"""The home's own Kafka and PostgreSQL."""

import functools
import hashlib
import http.server
import re
import signal
import socket
import stat
import threading

import psutil
import pytest

from agristream.local.jars import classpath
from agristream.local.postgres import Postgres
from schemas.errors import ServiceError
from store.database import connect
from tests.harness import click, eventually


def test_status_starts_nothing(alone):
    assert alone.status().items() >= {"ready": False, "lag": 0}.items()
    assert "not ready" in alone("status").stdout
    assert not alone.home.exists()


def test_overlapping_commands_share_a_database_and_the_last_one_stops_it(alone):
    alone.folder.chmod(0o700)
    logs = [alone.log([click(f"u{n}", "x", 0)], f"{n}.jsonl") for n in range(4)]
    replays = [alone.start("replay", log) for log in logs]
    assert [each.wait(60) for each in replays] == [0] * 4, [each.output() for each in replays]
    assert not Postgres(alone.home).running
    assert len(alone.rows("export", "sequences")) == 4
    assert [stat.S_IMODE(each.stat().st_mode) for each in (alone.folder, alone.home)] == [0o700] * 2


def test_services_are_private_outlive_a_killed_command_and_keep_their_data(alone):
    services = alone.start("services")
    eventually(lambda: alone.status()["ready"], 120)
    listening = [
        found.laddr
        for process in alone.processes()
        for found in process.net_connections()
        if found.status == psutil.CONN_LISTEN
    ]
    assert [address.ip for address in listening] == ["127.0.0.1"] * 3
    with pytest.raises(ServiceError, match="password authentication failed"):
        connect(re.sub(r":\w+@", ":guess@", Postgres(alone.home).url))

    worker = alone.start("worker")
    alone("send", alone.log([click("u", "applied", 0)]))
    alone.wait_until_idle()
    alone.stop(worker, signal.SIGKILL)
    alone("send", alone.log([click("u", "waiting", 1)]))
    assert alone.status()["lag"] == 1
    alone.stop(services, signal.SIGKILL)
    eventually(lambda: not alone.processes())

    taken = [socket.create_server(address) for address in listening]
    up = alone.start("up")
    alone.wait_until_idle()
    assert alone.rows("export", "sequences")[0]["item_ids"] == ["applied", "waiting"]
    for each in taken:
        each.close()
    assert alone.stop(up, signal.SIGINT) == 0
    assert not alone.processes()


def test_a_worker_stops_promptly_while_the_broker_is_down(alone):
    services, worker = alone.start("services"), alone.start("worker")
    alone("send", alone.log([click("u", "x", 0)]))
    alone.wait_until_idle()
    alone.stop(services)
    eventually(lambda: "paused" in worker.output())
    assert len(alone.rows("export", "clicks")) == 1  # the worker has kept PostgreSQL running
    assert alone.stop(worker, seconds=15) == 0
    assert "Traceback" not in worker.output()


def test_sending_with_no_broker_says_what_to_start(alone):
    assert "agristream services" in alone("send", alone.log([]), status=1).stderr


def test_a_jar_is_fetched_once_and_used_only_with_its_pinned_checksum(tmp_path):
    served = tmp_path / "repository/org/example/part/1.0/part-1.0.jar"
    served.parent.mkdir(parents=True)
    pins, cache = tmp_path / "pins", tmp_path / "cache"
    pins.write_text(f"org.example:part:1.0 {hashlib.sha256(b'genuine').hexdigest()}\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fetch = functools.partial(
            classpath, cache, f"http://127.0.0.1:{server.server_port}/repository", pins
        )
        served.write_bytes(b"altered")
        with pytest.raises(ServiceError, match="SHA-256"):
            fetch()
        assert not list(cache.rglob("*.jar"))
        served.write_bytes(b"genuine")
        (jar,) = fetch()
        jar.write_bytes(b"damaged")
        assert fetch()[0].read_bytes() == b"genuine"
        server.shutdown()
    assert fetch() == [jar]
