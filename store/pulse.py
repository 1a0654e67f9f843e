"""Shows PostgreSQL that this process lives, and frees the locks of processes that do not.

A process that is frozen, or whose host has vanished, keeps its connections and so its locks. A
timeout on idle transactions could not tell it from one that is busy with a model.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from schemas.errors import ServiceError
from store.database import PROCESS, Connection, DatabaseError, column, connect

_BEAT_SECONDS = 1
_SILENCE_SECONDS = 8

_SILENT_HOLDERS = f"""
    WITH others AS (
        SELECT pid, backend_xid, max(state_change) OVER (PARTITION BY application_name) AS heard
        FROM pg_stat_activity
        WHERE application_name ~ '^agristream [0-9]+-[0-9a-f]+$' AND application_name <> '{PROCESS}'
          AND datname = current_database() AND usename = current_user)
    SELECT pid FROM others WHERE heard < now() - interval '{_SILENCE_SECONDS} s'
    AND (backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'))
"""

log = logging.getLogger(__name__)


@contextmanager
def pulse(url: str) -> Iterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(target=_keep_beating, args=[url, stopping], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(0.2)


def _keep_beating(url: str, stopping: threading.Event) -> None:
    while not stopping.wait(_BEAT_SECONDS):
        with suppress(ServiceError, DatabaseError), connect(url) as connection:
            silent = _beat(connection, set())
            while not stopping.wait(_BEAT_SECONDS):
                silent = _beat(connection, silent)


def _beat(connection: Connection, silent_before: set[int]) -> set[int]:
    """It takes two beats, because after the whole machine has slept everyone has been silent."""
    silent = set(column(connection, _SILENT_HOLDERS))
    if gone := silent & silent_before:
        log.warning("taking back the locks of a process that is frozen or cut off")
        connection.execute("SELECT pg_terminate_backend(unnest(%s::int[]))", [list(gone)])
    return silent - gone
