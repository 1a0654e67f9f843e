"""The scheduler: it looks at each model in turn, and waits for the job that it starts."""

import logging
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime
from functools import partial

from store import runs
from store.database import PROCESS, Connection, now
from streams.lane import Lane
from streams.scheduler import job, triggers
from streams.scheduler.triggers import Due, Plan

_LOOK_SECONDS = 3
_LOOKING_SHARE = 0.02  # of the time, at most
_LOADING = 0.05  # growth between two looks

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, url: str, plans: Sequence[Plan], device: str, encoder: str | None) -> None:
        self._url, self._plans, self._device, self._encoder = url, plans, device, encoder
        self._since: datetime | None = None
        self._sizes: dict[str, tuple[int, int]] = {}
        self._looking = 0.0
        self.stopping = threading.Event()

    def run(self) -> None:
        """Until `stopping` is set. An outage is a pause."""
        with closing(Lane("retraining", self._url, self.stopping)) as lane:
            while not self.stopping.is_set():
                self._looking = 0.0
                for plan in self._plans:
                    lane.attempt(partial(self._visit, plan=plan, patient=True))
                self.stopping.wait(max(_LOOK_SECONDS, self._looking / _LOOKING_SHARE))

    def once(self, connection: Connection, say: Callable[[str], None]) -> bool:
        """Train what is due now. False if a training failed."""
        sound = True
        for plan in self._plans:
            if isinstance(result := self._visit(connection, plan, patient=False), str):
                say(f"{plan.name} is not due: {result}")
            elif result.outcome == "failed":
                sound = False
        return sound

    def _visit(self, connection: Connection, plan: Plan, patient: bool) -> runs.Run | str:
        """The run that came of it, or why there was none."""
        start, moment = time.monotonic(), now(connection)
        self._since = self._since or moment
        with runs.turn(connection, plan.name) as ours:
            if not ours or self.stopping.is_set():
                return "it is being trained"
            due = triggers.look(connection, plan, moment, self._since)
            self._looking += time.monotonic() - start
            loading = self._is_loading(plan.name, due)
            if due.cause is None or (patient and loading):
                return due.why
            after = runs.newest(connection, plan.name)
            if due.cause == "schedule" and not due.news and not due.new_items:
                number = runs.start(connection, plan.name, "default", due.cause)
                runs.end(connection, number, "skipped", "nothing new has arrived", due.learned)
                return _told(runs.recent(connection, plan.name, 1)[0])
        log.warning("training %s (%s: %s)", plan.name, due.cause, due.why)
        status = self._work(
            job.Job(plan.name, due.cause, after, self._url, PROCESS, self._device, self._encoder)
        )
        return self._conclude(connection, plan.name, due.cause, after, status)

    def _is_loading(self, name: str, due: Due) -> bool:
        """A model of the first part of a bulk load would be out of date at once."""
        sizes = due.learned.rows + due.news, due.learned.item_mark + due.new_items
        before, self._sizes[name] = self._sizes.get(name, (0, 0)), sizes
        return any(new > old * (1 + _LOADING) for old, new in zip(before, sizes, strict=True))

    def _work(self, wanted: job.Job) -> int:
        with job.start(wanted) as process:
            while not self.stopping.is_set():
                try:
                    return process.wait(0.5)
                except subprocess.TimeoutExpired:
                    continue
            process.kill()
        return process.returncode

    def _conclude(
        self, connection: Connection, name: str, cause: runs.Cause, after: int | None, status: int
    ) -> runs.Run | str:
        if status:
            time.sleep(0.2)  # for the server to see that its connection has gone
        with runs.turn(connection, name) as ours:  # which closes a run that was cut off
            if ours and status and runs.newest(connection, name) == after:
                if self.stopping.is_set():
                    return "the scheduler is stopping"
                number = runs.start(connection, name, "default", cause)
                runs.end(connection, number, "failed", f"its process ended with status {status}")
        ended = [run for run in runs.recent(connection, name, 2) if run.ended]
        if ended and ended[0].number != after:
            return _told(ended[0])
        return "it is being trained"


def _told(run: runs.Run) -> runs.Run:
    log.warning("%s %s%s", run.version or run.name, run.outcome, run.detail and f": {run.detail}")
    return run
