"""Blocking work on threads, which is given up as soon as the server that it needs is down.

A timeout could not tell a server that hangs from a model that is slow. A probe can.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from schemas.errors import Unreachable
from streams import WORKER_THREAD

QUEUE = 1_000  # requests of one kind that may wait
# Silence is counted in ticks of the event loop, so a process that stalls blames no server.
_TICK_SECONDS, _SILENT_TICKS = 0.1, 25

log = logging.getLogger(__name__)


def crowded() -> Unreachable:
    return Unreachable("too many requests of this kind are waiting: try again shortly")


class Dependency:
    """For the event loop's thread alone. `probe` raises or hangs; `cut` frees stuck threads."""

    def __init__(
        self, name: str, probe: Callable[[], None], cut: Callable[[], None], seconds: float
    ) -> None:
        self.name, self._probe, self._cut, self._seconds = name, probe, cut, seconds
        self.problem: str | None = "not reached yet"
        self.probed = asyncio.Event()
        self.waiting: set[asyncio.Future[Any]] = set()

    def unavailable(self) -> Unreachable:
        """The cause is in the log, since it may name hosts and accounts."""
        return Unreachable(f"{self.name} is unavailable: try again shortly")

    async def watch(self) -> None:
        thread = ThreadPoolExecutor(1, WORKER_THREAD)
        try:
            while True:
                probing, ticks = asyncio.wrap_future(thread.submit(self._trouble)), 0
                while not (await asyncio.wait([probing], timeout=_TICK_SECONDS))[0]:
                    if (ticks := ticks + 1) % _SILENT_TICKS == 0:
                        self._note("it does not answer")
                self._note(probing.result())
                await asyncio.sleep(self._seconds)
        finally:
            thread.shutdown(wait=False)
            self._cut()

    def _trouble(self) -> str | None:
        try:
            self._probe()
        except Exception as error:
            return str(error).partition("\n")[0] or type(error).__name__
        return None

    def _note(self, problem: str | None) -> None:
        if problem and (not self.problem or not self.probed.is_set()):
            log.warning("the API is without %s: %s", self.name, problem)
        elif self.problem and not problem and self.probed.is_set():
            log.warning("the API has reached %s", self.name)
        self.problem = problem
        self.probed.set()
        if problem:
            for job in self.waiting:
                job.cancel()
            self._cut()


class Desk:
    """The threads and the queue for one kind of work, so that it holds up no other kind."""

    def __init__(self, needs: Dependency, threads: int, queue: int = QUEUE) -> None:
        self._needs, self._room = needs, threads + queue
        self._threads = ThreadPoolExecutor(threads, WORKER_THREAD)

    async def run[T](self, work: Callable[[], T]) -> T:
        if self._needs.problem:
            raise self._needs.unavailable()
        if not self._room:
            raise crowded()
        job = asyncio.get_running_loop().run_in_executor(self._threads, work)
        self._room -= 1
        self._needs.waiting.add(job)
        try:
            return await job
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise self._needs.unavailable() from None
        finally:
            self._room += 1
            self._needs.waiting.remove(job)
