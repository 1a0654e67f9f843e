"""The servers that all contenders share, and how a contender's process is measured."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from psycopg.conninfo import make_conninfo

from agristream.commands.status import Status, survey
from agristream.services import Services
from store.database import connect, value
from store.schema import migrate
from streams.broker import Broker
from streams.sender import Sender

Row = dict[str, Any]
Words = list[str | Path]

AGRISTREAM = Path(sys.executable).with_name("agristream")
_PATIENCE_SECONDS = 900


class Sample(NamedTuple):
    rate: float  # per second; more is better
    cpu_seconds: float  # of the contender's own process, start-up included
    peak_mib: float
    notes: dict[str, float]  # such as its accuracy


@dataclass
class Site:
    """A database and topics of its own."""

    url: str
    broker: Broker
    folder: Path

    @property
    def env(self) -> dict[str, str]:
        ours = {"HOME": str(self.folder), "DATABASE_URL": self.url, "KAFKA": self.broker.servers}
        ours["TOPIC_PREFIX"] = self.broker.prefix
        others = {k: v for k, v in os.environ.items() if not k.startswith("AGRISTREAM")}
        return others | {f"AGRISTREAM_{name}": given for name, given in ours.items()}

    def send(self, topic: str, key: str, events: Iterable[Row]) -> None:
        with closing(Sender(self.broker)) as sender:
            sender.send((topic, each[key], json.dumps(each).encode()) for each in events)

    def file(self, rows: Iterable[Row]) -> Path:
        path = self.folder / f"{uuid.uuid4().hex}.jsonl"
        path.write_text("".join(json.dumps(each) + "\n" for each in rows))
        return path

    def is_idle(self) -> bool:
        with connect(self.url) as connection:
            survey(status := Status(), connection, lambda: self.broker)
        return status.ready and not (status.lag or status.backlog or status.outbox)

    def command(self, *words: str | Path) -> list[Row]:
        return self.finish([AGRISTREAM, *words])[0]

    def finish(self, words: Words, keep: bool = True) -> tuple[list[Row], Sample]:
        """What it printed, if that is to be kept, and a sample in runs per second."""
        start = time.perf_counter()
        with ThreadPoolExecutor(1) as reader, self.running(words) as process:
            assert process.stdout
            reading, peak = reader.submit(process.stdout.read), 0.0
            while wait([reading], 0.05).not_done:  # `wait4` would count this process's memory
                peak = max(peak, _peak_mib(process))
            printed, (_, status, used) = reading.result(), os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status:
                raise RuntimeError(f"{words[:3]} failed")
        sample = Sample(1 / seconds, used.ru_utime + used.ru_stime, peak, {})
        return list(map(json.loads, printed.splitlines() if keep else ())), sample

    @contextmanager
    def running(self, words: Words) -> Iterator[subprocess.Popen[bytes]]:
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                words, env=self.env, cwd=self.folder, stdout=subprocess.PIPE, stderr=log
            )
            try:
                yield process
            except Exception:
                log.seek(0)
                sys.stderr.write(log.read()[-3_000:])
                raise
            finally:
                process.kill()
                process.wait()

    def drain(self, words: Words, table: str, total: int, copies: int = 1) -> Sample:
        """The rate at which rows come, from the first commit to the last but one.

        So neither start-up counts, nor the wait of a peer that commits by the clock.
        """
        seen = [(0.0, 0)]
        with ExitStack() as stack, connect(self.url) as connection:
            process, *_ = [stack.enter_context(self.running(words)) for _ in range(copies)]

            def done() -> bool:
                if value(connection, "SELECT to_regclass(%s)", [table]):
                    count = value(connection, f"SELECT count(*) FROM {table}")
                    if count > seen[-1][1]:
                        seen.append((time.perf_counter(), count))
                return seen[-1][1] >= total

            wait_for(done, process)
            if len(seen) < 5:
                raise RuntimeError("the input is too small to give a rate: raise --scale")
            (start, first), (end, last) = seen[1], seen[-2]
            return usage(process, (last - first) / (end - start))


@dataclass
class Stage:
    services: Services
    folder: Path
    peer_python: Path
    data: Path | None
    scale: float
    kept: dict[str, Site] = field(default_factory=dict)  # what several rows start from

    def site(self, like: Site | None = None) -> Site:
        name = f"bench_{uuid.uuid4().hex[:8]}"
        with connect(self.services.database_url) as connection:
            template = f" TEMPLATE {like.folder.name}" if like else ""
            connection.execute(f"CREATE DATABASE {name}{template}")
            connection.execute("CHECKPOINT")  # so that no one pays for the last contender's writes
        migrate(url := make_conninfo(self.services.database_url, dbname=name))
        (broker := Broker(self.services.broker.servers, f"{name}.")).create_topics()
        (self.folder / name).mkdir()
        return Site(url, broker, self.folder / name)

    def keep(self, name: str, fill: Callable[[Site], object]) -> Site:
        if name not in self.kept:
            fill(site := self.site())
            self.kept[name] = site
        return self.kept[name]

    def peer(self, name: str, *words: str | Path) -> Words:
        return [self.peer_python, "-m", f"benchmarks.peers.{name}", *words]

    def sized(self, count: int) -> int:
        return round(count * self.scale)


def wait_for(done: Callable[[], object], process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{process.args!r} ended or stalled")
        time.sleep(0.2)


def usage(process: subprocess.Popen[bytes], rate: float, **notes: float) -> Sample:
    return Sample(rate, sum(psutil.Process(process.pid).cpu_times()[:4]), _peak_mib(process), notes)


def _peak_mib(process: subprocess.Popen[bytes]) -> float:
    """0 once it has ended."""
    found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return sum(map(int, found)) / 1024
