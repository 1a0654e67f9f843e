"""A worker: the agents, and behind them the backlog and the outbox, each on its own thread."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self

from schemas.errors import AgristreamError, LogMismatch, ServiceError
from schemas.topics import COMPACTED_TOPICS, EVENT_TOPICS
from store.database import Connection
from store.results import Result
from streams.agents import add_agent
from streams.broker import Broker, Partition
from streams.driver import App
from streams.lane import Lane
from streams.pipeline import Pipeline
from streams.positions import resume_points
from streams.publisher import Publisher

_POLL_SECONDS = 0.5  # for what other processes leave to do
_YIELD_SECONDS = 2.0  # lists wait at most this long for a flood of clicks to pass
_STOP_SECONDS = 8.0


class Worker:
    """Runs from entering to leaving. A batch cut off by leaving is rolled back and read again."""

    def __init__(self, broker: Broker, database_url: str, device: str) -> None:
        self._broker, self._url = broker, database_url
        self._pipeline, self._publisher = Pipeline(device), Publisher(broker)
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        self._app: App | None = None
        self._lanes: list[Lane] = []
        self._bells: list[threading.Event] = []
        jobs = [self._consume, partial(self._repeat, "publishing", self._publisher.publish)]
        jobs += [partial(self._repeat, r, partial(self._refresh, r)) for r in COMPACTED_TOPICS]
        self._threads = [
            threading.Thread(target=self._guard, args=[job], daemon=True) for job in jobs
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        self._ring()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        if not any(thread.is_alive() for thread in self._threads):
            self._publisher.close()
            for lane in self._lanes:
                lane.close()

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
            self._failure = self._failure or error
        self._stopping.set()

    def _lane(self, name: str) -> Lane:
        self._lanes.append(lane := Lane(name, self._url, self._stopping))
        return lane

    def _ring(self) -> None:
        for bell in self._bells:
            bell.set()

    def _repeat(self, name: str, step: Callable[[Connection], int]) -> None:
        lane, bell = self._lane(name), threading.Event()
        self._bells.append(bell)
        while not self._stopping.is_set():
            bell.clear()
            if lane.insist(step):
                self._ring()
            else:
                bell.wait(_POLL_SECONDS)

    def _refresh(self, result: Result, connection: Connection) -> int:
        if result == "recommendations":
            deadline = time.monotonic() + _YIELD_SECONDS
            while self._clicks_are_queueing() and time.monotonic() < deadline:
                self._stopping.wait(0.05)
        return self._pipeline.refresh(connection, result)

    def _clicks_are_queueing(self) -> bool:
        return self._app is not None and self._app.behind.get(self._broker.topic("clicks"), False)

    def _resume_points(self, lane: Lane) -> dict[Partition, int] | None:
        try:
            return lane.attempt(partial(resume_points, broker=self._broker))
        except LogMismatch as error:
            self._failure = error
            self._stopping.set()
            return None

    def _consume(self) -> None:
        asyncio.run(self._run_agents())

    async def _run_agents(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(len(EVENT_TOPICS) + 2))
        app = self._app = App(self._broker, partial(self._resume_points, self._lane("fetching")))
        for name in EVENT_TOPICS:
            add_agent(app, name, self._pipeline, self._lane(name), self._ring)
        starting = asyncio.ensure_future(app.start())
        try:
            while not self._stopping.is_set():
                if starting.done():
                    starting.result()
                if app.crashed:
                    raise app.crash_reason or ServiceError("Faust stopped")
                await asyncio.sleep(0.2)
        except BaseException as error:
            self._failure = error
        finally:
            self._stopping.set()
            await app.stop()
