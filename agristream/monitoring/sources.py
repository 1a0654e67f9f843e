"""Metrics that are read from the servers when Prometheus asks, and kept for a while."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.registry import Collector

from agristream.monitoring import stored
from agristream.services import running_broker, running_database_url
from agristream.settings import Settings
from schemas.errors import AgristreamError
from store.database import Connection, DatabaseError, connect, limit_waiting

_WAIT_SECONDS = 2  # of a scrape, which then makes do with what was read before
_KEEP_SECONDS = 4
_SHARE = 0.02  # of the time, at most, goes into reading a source

log = logging.getLogger(__name__)


class Source:
    """Read on a thread of its own, so that a server that hangs takes no other metric with it."""

    def __init__(
        self,
        name: str,
        read: Callable[[], list[Metric]],
        keep: float = _KEEP_SECONDS,
        longest: float = 15,
    ) -> None:
        """What was read is kept from `keep` to `longest` seconds, by how long that took."""
        self.name, self._read, self._keep, self._longest = name, read, keep, longest
        self._found: list[Metric] | None = None
        self._thread: threading.Thread | None = None
        self._started = self._due = 0.0

    def refresh(self) -> None:
        if time.monotonic() >= self._due and not (self._thread and self._thread.is_alive()):
            self._started = time.monotonic()
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def _run(self) -> None:
        try:
            self._found = self._read()
        except Exception as error:
            self._found = None
            if not isinstance(error, AgristreamError | DatabaseError | OSError):
                log.warning("cannot read the metrics of %s", self.name, exc_info=True)
        else:
            ended = time.monotonic()
            pause = max(self._keep, (ended - self._started) / _SHARE)
            self._due = ended + min(pause, self._longest)

    def found(self) -> list[Metric] | None:
        """None if reading has failed, or has hung for so long that old figures would mislead."""
        if self._thread:
            self._thread.join(max(0, self._started + _WAIT_SECONDS - time.monotonic()))
            if self._thread.is_alive() and time.monotonic() > self._started + self._longest:
                return None
        return self._found


class Sources(Collector):
    def __init__(self, settings: Settings, roles: Sequence[str]) -> None:
        def reading(read: Callable[[Connection], Iterable[Metric]]) -> list[Metric]:
            with connect(running_database_url(settings)) as connection:
                limit_waiting(connection, _WAIT_SECONDS)
                return list(read(connection))

        def lag(connection: Connection) -> Iterator[Metric]:
            return stored.lag(connection, running_broker(settings))

        self._lock = threading.Lock()
        self._sources = [Source("postgresql", lambda: reading(stored.state))]
        if {*roles} != {"scheduler"}:  # which needs no broker
            self._sources.append(Source("kafka", lambda: reading(lag)))
        if {*roles} != {"worker"}:  # it takes scans, and there may be many workers
            self._sources.append(Source("quality", lambda: reading(stored.live_quality), 20, 600))

    def describe(self) -> list[Metric]:
        """Without this, registering would read the servers."""
        return []

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            for source in self._sources:
                source.refresh()
        found = {source.name: source.found() for source in self._sources}
        readable = {name: each is not None for name, each in found.items()}
        yield stored.gauge("source_up", "Whether these metrics can be read.", "source", readable)
        for each in found.values():
            yield from each or ()
