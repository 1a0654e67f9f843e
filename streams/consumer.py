"""One life of the Faust app, on a thread of its own, so that another can take its place."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

from schemas.errors import LogMismatch, ServiceError
from streams import WORKER_THREAD
from streams.agents import Agent
from streams.broker import Broker, Partition
from streams.driver import App
from streams.lane import Lane
from streams.pipeline import Pipeline
from streams.positions import resume_points

# These get a second lane, so that Python and PostgreSQL need not wait for each other.
_PLENTIFUL = {"clicks", "readings"}


class Consumer:
    """One that will not stop can be left behind: the offsets in PostgreSQL fence it."""

    def __init__(
        self,
        broker: Broker,
        name: str,
        database_url: str,
        pipeline: Pipeline,
        applied: Callable[[Sequence[str]], None],
        mismatch: Callable[[LogMismatch], None],
    ) -> None:
        self.name = name  # as Kafka knows it
        self.failure: BaseException | None = None
        self.thread = threading.Thread(target=self._run, name=WORKER_THREAD, daemon=True)
        self._broker, self._pipeline = broker, pipeline
        self._applied, self._mismatch = applied, mismatch
        self._stopping = threading.Event()
        self._fetching = Lane("fetching", database_url, self._stopping)
        self._lanes = {
            topic: [
                Lane(topic.removeprefix(broker.prefix) + suffix, database_url, self._stopping)
                for suffix in (("", " 2") if {*names} & _PLENTIFUL else ("",))
            ]
            for topic, names in broker.sources.items()
        }
        self._every_lane = [self._fetching, *chain.from_iterable(self._lanes.values())]
        self._app: App | None = None

    def stop(self) -> None:
        """The thread ends once the batches in hand are committed."""
        self._stopping.set()

    def is_applying(self, topic: str) -> bool:
        return any(lane.busy for lane in self._lanes[topic])

    def report_slow_batches(self) -> None:
        for lane in self._every_lane:
            lane.report_if_slow()

    def is_behind(self, name: str) -> bool:
        topics = [topic for topic, names in self._broker.sources.items() if name in names]
        return self._app is not None and any(map(self._app.is_behind, topics))

    def _resume_points(self) -> dict[Partition, int] | None:
        try:
            return self._fetching.attempt(partial(resume_points, broker=self._broker))
        except LogMismatch as error:
            self._mismatch(error)
            return None

    def _run(self) -> None:
        try:
            asyncio.run(self._run_agents())  # which waits for the executor's threads
        except BaseException as error:
            self.failure = error
        for lane in self._every_lane:
            lane.close()

    async def _run_agents(self) -> None:
        threads = ThreadPoolExecutor(len(self._every_lane) + 1, WORKER_THREAD)
        asyncio.get_running_loop().set_default_executor(threads)
        app = self._app = App(self._broker, self.name, self._resume_points)
        for topic, lanes in self._lanes.items():
            Agent(app, topic, self._pipeline, lanes, self._applied)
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
