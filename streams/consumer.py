"""One life of the Faust app, on a thread of its own, so that another can take its place."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from schemas.errors import LogMismatch, ServiceError
from schemas.topics import EVENT_TOPICS
from streams import WORKER_THREAD
from streams.agents import add_agent
from streams.broker import Broker, Partition
from streams.driver import App
from streams.lane import Lane
from streams.pipeline import Pipeline
from streams.positions import resume_points


class Consumer:
    """One that will not stop can be left behind: the offsets in PostgreSQL fence it."""

    def __init__(
        self,
        broker: Broker,
        name: str,
        database_url: str,
        pipeline: Pipeline,
        applied: Callable[[], None],
        mismatch: Callable[[LogMismatch], None],
    ) -> None:
        self.name = name  # as Kafka knows it
        self.failure: BaseException | None = None
        self.thread = threading.Thread(target=self._run, name=WORKER_THREAD, daemon=True)
        self._broker, self._pipeline = broker, pipeline
        self._applied, self._mismatch = applied, mismatch
        self._stopping = threading.Event()
        self._lanes = {
            name: Lane(name, database_url, self._stopping) for name in (*EVENT_TOPICS, "fetching")
        }
        self._app: App | None = None

    def stop(self) -> None:
        """The thread ends once the batches in hand are committed."""
        self._stopping.set()

    def is_applying(self, topic: str) -> bool:
        return self._lanes[self._broker.name(topic)].busy

    def report_slow_batches(self) -> None:
        for lane in self._lanes.values():
            lane.report_if_slow()

    def is_behind(self, name: str) -> bool:
        return self._app is not None and self._app.behind.get(self._broker.topic(name), False)

    def _resume_points(self) -> dict[Partition, int] | None:
        try:
            return self._lanes["fetching"].attempt(partial(resume_points, broker=self._broker))
        except LogMismatch as error:
            self._mismatch(error)
            return None

    def _run(self) -> None:
        try:
            asyncio.run(self._run_agents())  # which waits for the executor's threads
        except BaseException as error:
            self.failure = error
        for lane in self._lanes.values():
            lane.close()

    async def _run_agents(self) -> None:
        threads = ThreadPoolExecutor(len(EVENT_TOPICS) + 2, WORKER_THREAD)
        asyncio.get_running_loop().set_default_executor(threads)
        app = self._app = App(self._broker, self.name, self._resume_points)
        for name in EVENT_TOPICS:
            add_agent(app, name, self._pipeline, self._lanes[name], self._applied)
        starting = asyncio.ensure_future(app.start())
        try:
            while not self._stopping.is_set():
                if starting.done():
                    starting.result()
                if app.crashed:
                    raise app.crash_reason or ServiceError("Faust stopped")
                await asyncio.sleep(0.2)
        except BaseException as error:
            self.failure = error
        finally:
            self._stopping.set()
            await app.stop()
