"""A worker: the consumer, and behind it the backlog and the outbox, each on its own thread."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Self

from schemas.errors import AgristreamError, ServiceError
from schemas.topics import COMPACTED_TOPICS
from store.database import Connection
from store.results import Result
from streams import WORKER_THREAD, metrics, watchdog
from streams.broker import Broker
from streams.consumer import Consumer
from streams.lane import Lane
from streams.pipeline import Pipeline
from streams.publisher import Publisher
from streams.retention import Pruner
from streams.standby import stand_by

_POLL_SECONDS = 0.5  # for what other processes leave to do
_OUTBOX_POLL_SECONDS = 0.2
_YIELD_SECONDS = 2.0  # lists wait at most this long for a flood of clicks to pass
_STOP_SECONDS = 7.0
_REPLACE_SECONDS = 3.0
# The lanes that an event topic, or another lane, usually leaves work for.
_NEXT = {
    "items": ["recommendations"],
    "clicks": ["recommendations"],
    "questions": ["matches", "publishing"],
    "readings": ["scores", "publishing"],
    **{result: ["publishing"] for result in COMPACTED_TOPICS},
}

log = logging.getLogger(__name__)


class Worker:
    """Runs from entering to leaving. A batch that outlasts leaving is cut off, and read again."""

    def __init__(
        self, broker: Broker, database_url: str, device: str, retention_days: float | None = None
    ) -> None:
        self._broker, self._url = broker, database_url
        self._name = f"agristream-{secrets.token_hex(4)}"
        self._pipeline = Pipeline(device)
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        self._bells = {
            name: threading.Event() for name in (*COMPACTED_TOPICS, "publishing", "pruning")
        }
        self._consumer = self._new_consumer()
        jobs = [self._consume, self._publish]
        jobs += [partial(self._repeat, r, partial(self._refresh, r)) for r in COMPACTED_TOPICS]
        jobs.append(partial(stand_by, database_url, self._pipeline.servers, self._stopping))
        if retention_days:
            jobs.append(partial(self._repeat, "pruning", Pruner(retention_days).step))
        self._threads = [
            threading.Thread(target=self._guard, args=[job], name=WORKER_THREAD, daemon=True)
            for job in jobs
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        self._consumer.stop()
        for bell in self._bells.values():
            bell.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def watch(self, seconds: float | None = None) -> None:
        """Wait, but raise at once if the worker has failed."""
        if self._stopping.wait(seconds):
            if isinstance(self._failure, AgristreamError):
                raise self._failure
            raise ServiceError(f"the worker failed: {self._failure!r}") from self._failure

    def _guard(self, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._stopping.set()

    def _ring(self, done: Sequence[str]) -> None:
        for name in done:
            for waiting in _NEXT.get(name, ()):
                self._bells[waiting].set()

    def _repeat(
        self, name: str, step: Callable[[Connection], int], seconds: float = _POLL_SECONDS
    ) -> None:
        bell = self._bells[name]
        with closing(Lane(name, self._url, self._stopping)) as lane:
            while not self._stopping.is_set():
                bell.clear()
                if lane.insist(step):
                    self._ring([name])
                    self._stopping.wait(lane.rest)
                elif not self._stopping.is_set():
                    bell.wait(seconds)

    def _publish(self) -> None:
        def step(connection: Connection) -> int:
            count = publisher.publish(connection)
            self._pipeline.delays.look(connection)
            return count

        with closing(Publisher(self._broker)) as publisher:
            self._repeat("publishing", step, _OUTBOX_POLL_SECONDS)

    def _refresh(self, result: Result, connection: Connection) -> int:
        if result == "recommendations":
            deadline = time.monotonic() + _YIELD_SECONDS
            while self._consumer.is_behind("clicks") and time.monotonic() < deadline:
                if self._stopping.wait(0.05):
                    return 0
        return self._pipeline.refresh(connection, result)

    def _new_consumer(self) -> Consumer:
        return Consumer(self._broker, self._name, self._url, self._pipeline, self._ring, self._fail)

    def _consume(self) -> None:
        """Keep a consumer running, and replace one that fails or stalls."""
        dog = watchdog.Watchdog(self._broker)
        replaced: Consumer | None = None
        self._consumer.thread.start()
        with closing(Lane("watching", self._url, self._stopping)) as lane:
            while not self._stopping.wait(watchdog.LOOK_SECONDS):
                consumer = self._consumer
                consumer.report_slow_batches()
                trouble = consumer.failure or lane.attempt(partial(dog.stall, consumer))
                if trouble and not self._stopping.is_set():
                    if replaced and replaced.thread.is_alive():  # it may hold the partitions
                        raise ServiceError(f"{trouble}, and only a restart of this worker can help")
                    log.warning("restarting the consumer: %s", str(trouble) or repr(trouble))
                    metrics.RESTARTS.inc()
                    consumer.stop()
                    consumer.thread.join(_REPLACE_SECONDS)
                    replaced, self._consumer = consumer, self._new_consumer()
                    self._consumer.thread.start()
        self._consumer.stop()
        self._consumer.thread.join()
