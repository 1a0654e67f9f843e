"""Drives the product from inside (`Store`) and from outside (`Command`)."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from kafka import KafkaProducer

from agristream.local.kafka import Kafka
from agristream.local.postgres import Postgres
from schemas.decoding import Decoder
from schemas.events import KINDS
from schemas.results import Origin
from schemas.topics import COMPACTED_TOPICS
from store import exports
from streams.broker import Broker
from streams.pipeline import Pipeline

EPOCH = 1_750_000_000
_decode = Decoder(list(KINDS.values()), None)


def click(user, item, second, **more):
    return {"type": "click", "user_id": user, "item_id": item, "timestamp": EPOCH + second, **more}


def question(key, text, **more):
    return {"type": "question", "question_id": key, "text": text, **more}


def item(key, **more):
    return {"type": "item", "item_id": key, "title": f"Dataset {key}", **more}


def entries(events):
    return [
        _decode(json.dumps(event).encode(), Origin(file="test", line=line))
        for line, event in enumerate(events, 1)
    ]


def decoded(events, kind):
    return [entry.event for entry in entries(events) if isinstance(entry.event, kind)]


def produce(broker, name, values, **options):
    with closing(KafkaProducer(**broker.options, **options)) as producer:
        for value in values:
            encoded = json.dumps(value).encode() if isinstance(value, dict) else value
            producer.send(broker.topic(name), encoded, key=None if encoded else b"k", partition=0)


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result


def troubles(process):
    """What a role has logged besides its usual messages."""
    records = map(json.loads, process.output().splitlines())
    return [record for record in records if record["level"] != "INFO"]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def ok(response):
    assert response.is_success, response.text
    return response.json()


def deliver(api, *events):
    """Post them, and again if a busy machine has not applied them within the wait."""
    applied = {"accepted": len(events), "errors": [], "applied": True}
    eventually(lambda: ok(api.post("/events?wait=true", json=events)) == applied)


def refusal(response):
    """The status, and the fields that the errors name."""
    errors = response.json()["errors"]
    assert all(each.keys() == {"message", "field", "index"} and each["message"] for each in errors)
    return response.status_code, *(each["field"] for each in errors)


def same(ours, theirs):
    """Equal, but for the last digit of numbers that networks computed in other batches."""
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(same(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs, strict=True))
    return ours == (
        pytest.approx(theirs, rel=2e-3, abs=1e-3) if isinstance(ours, float) else theirs
    )


class Store:
    def __init__(self, connection):
        self.connection = connection
        self.pipeline = Pipeline("auto")

    def replay(self, events, size=None):
        batch = entries(events)
        size = size or len(batch) or 1
        return [
            letter
            for start in range(0, len(batch), size)
            for letter in self.pipeline.replay(self.connection, batch[start : start + size])
        ]

    def export(self, name):
        if name in COMPACTED_TOPICS:
            self.pipeline.settle(self.connection, name, lambda count: None)
        return [json.loads(line) for line in exports.lines(self.connection, name)]

    def by_id(self, name):
        return {next(iter(row.values())): row for row in self.export(name)}

    def sequences(self):
        return {row["user_id"]: row["item_ids"] for row in self.export("sequences")}

    def rows(self, query):
        return self.connection.execute(query).fetchall()

    def clear(self):
        tables = self.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'agristream'")
        names = [name for (name,) in tables if name != "alembic_version"]
        self.connection.execute(";".join(f"DELETE FROM {name}" for name in names))
        self.pipeline = Pipeline("auto")


class Command:
    def __init__(self, folder, **settings):
        self.folder, self.home = folder, folder / "home"
        self.env = {**os.environ, "AGRISTREAM_HOME": str(self.home)}
        self.env |= {f"AGRISTREAM_{name}": value for name, value in settings.items()}
        self._started, self._clients = [], []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for client in self._clients:
            client.close()
        for process in self._started:
            self.stop(process, signal.SIGKILL)
        eventually(lambda: not self.processes())

    def _options(self, arguments):
        program = Path(sys.executable).with_name("agristream")
        return {"args": [program, *arguments], "env": self.env, "cwd": self.folder}

    def __call__(self, *arguments, status=0):
        done = subprocess.run(
            **self._options(arguments), capture_output=True, text=True, timeout=360
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def rows(self, *arguments, status=0):
        return [json.loads(line) for line in self(*arguments, status=status).stdout.splitlines()]

    def status(self):
        return self.rows("status", "--json")[0]

    def wait_until_idle(self):
        idle = {"ready": True, "lag": 0, "backlog": 0, "outbox": 0}
        eventually(lambda: self.status().items() >= idle.items(), 120)

    def start(self, *arguments):
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("wb") as file:
            options = self._options(arguments)
            process = subprocess.Popen(**options, stdout=file, stderr=file, start_new_session=True)
        process.output = log.read_text
        self._started.append(process)
        return process

    def serve(self, role="serve", ready=True):
        """Start the API, and return a client that holds the admin key."""
        process = self.start(role)
        eventually(lambda: "The API is at" in process.output() or process.poll(), 120)
        assert process.poll() is None, process.output()
        (keys,) = self.rows("keys", "--json")
        self._clients.append(
            client := httpx.Client(
                base_url=f"{keys['address']}/v1",
                headers=bearer(keys["admin"]),
                timeout=60,
                trust_env=False,
            )
        )
        client.process, client.keys = process, keys
        eventually(lambda: client.get("/health/ready").is_success or not ready)
        return client

    def stop(self, process, how=signal.SIGTERM, seconds=30):
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, how)
        return process.wait(seconds)

    def log(self, events, name="events.jsonl"):
        path = self.folder / name
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        return path

    def broker(self):
        return Broker(Kafka(self.home).address, "agristream.")

    def url(self):
        return Postgres(self.home).url

    def processes(self):
        """The servers of this home, and their watchers."""
        return [
            process
            for process in psutil.process_iter(["cwd", "cmdline"])
            if any(
                str(self.home) in text
                for text in (process.info["cwd"] or "", *(process.info["cmdline"] or []))
            )
        ]
