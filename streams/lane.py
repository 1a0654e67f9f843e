"""A line of work with its own database connection, which an outage pauses and does not end."""

import logging
import threading
import time
from collections.abc import Callable

from schemas.errors import AgristreamError, LogMismatch
from store.database import Connection, DatabaseError, connect, end_session, session_id
from streams import metrics

SLOW_SECONDS = 60
_PACE, _PACE_SECONDS = 4, 0.1

log = logging.getLogger(__name__)


class Lane:
    """For one thread at a time."""

    def __init__(self, name: str, database_url: str, stopping: threading.Event) -> None:
        self._name, self._url, self._stopping = name, database_url, stopping
        self._connection: Connection | None = None
        self._session: int | None = None
        self._trouble: str | None = None
        self.busy = False  # with work that it insists on
        # Seconds to wait after that, so that under a steady load more shares a batch's fixed cost.
        self.rest = 0.0
        self._started: float | None = None  # the attempt in hand, unless it has been reported
        self._paused = metrics.PAUSED.labels(name)
        self._paused.set(0)  # its predecessor may have ended in a pause
        self._log = logging.LoggerAdapter(log, {"lane": name})

    def attempt[T](self, work: Callable[[Connection], T]) -> T | None:
        """The result, or None if the work failed."""
        self._started = time.monotonic()
        try:
            if self._connection is None:
                self._connection = connect(self._url)
                if self._session is not None:
                    end_session(self._connection, self._session)
                self._session = session_id(self._connection)
            result = work(self._connection)
        except LogMismatch:
            raise
        except Exception as error:
            self.close()
            trouble = str(error).partition("\n")[0] or type(error).__name__
            if trouble != self._trouble and not self._stopping.is_set():
                expected = isinstance(error, AgristreamError | DatabaseError)
                self._log.warning("%s paused: %s", self._name, trouble, exc_info=not expected)
                self._paused.set(1)
            self._trouble = trouble
            return None
        finally:
            self._started = None
        if self._trouble is not None:
            self._log.warning("%s resumed", self._name)
            self._paused.set(0)
            self._trouble = None
        return result

    def insist[T](self, work: Callable[[Connection], T]) -> T | None:
        """Try until the work succeeds. None only when the worker is stopping."""
        pause, result, self.busy, start = 0.1, None, True, time.monotonic()
        while not self._stopping.is_set() and (result := self.attempt(work)) is None:
            self._stopping.wait(pause)
            pause = min(2 * pause, 5)
        self.busy, took = False, time.monotonic() - start
        self.rest = max(0, min(_PACE * took, _PACE_SECONDS) - took)
        return result

    def report_if_slow(self) -> None:
        """Any thread may ask."""
        if (started := self._started) is not None and time.monotonic() - started > SLOW_SECONDS:
            self._started, self._trouble = None, "slow"
            self._log.warning(
                "%s has spent %d s on one batch: PostgreSQL's session %s may be waiting for a lock",
                *(self._name, SLOW_SECONDS, self._session),
            )

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
