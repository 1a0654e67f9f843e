"""Loads a coming version beside the one that serves, so that the switch stalls no one."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from schemas.errors import ModelError, ServiceError
from store import standby as notices
from store.database import Connection, DatabaseError, connect
from streams import WORKER_THREAD

_WAIT_SECONDS = 0.5

log = logging.getLogger(__name__)


class Serves(Protocol):
    def prepare(self, connection: Connection, name: str, version: str | None) -> None:
        """Called on the standby's thread, for any model, while other threads go on serving."""


Servers = Callable[[Connection], Iterable[Serves]]


@contextmanager
def standby(url: str, servers: Servers) -> Iterator[None]:
    """`servers` gives this process's `Recommender`, `Matcher` and `Scorer` objects."""
    stopping = threading.Event()
    thread = threading.Thread(
        target=stand_by, args=[url, servers, stopping], name=WORKER_THREAD, daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(2 * _WAIT_SECONDS)


def stand_by(url: str, servers: Servers, stopping: threading.Event) -> None:
    """A switch that is missed in an outage is followed all the same, at the next use."""
    while not stopping.is_set():
        with suppress(ServiceError, DatabaseError), connect(url) as connection:
            notices.attend(connection)
            while not stopping.is_set():
                for switch in notices.coming(connection, _WAIT_SECONDS):
                    notices.reply(connection, switch, _prepare(connection, servers, switch))
        stopping.wait(1)


def _prepare(connection: Connection, servers: Servers, switch: notices.Coming) -> str | None:
    try:
        for server in servers(connection):
            server.prepare(connection, switch.name, switch.version)
    except ServiceError, DatabaseError:
        raise
    except Exception as error:
        expected = isinstance(error, ModelError)
        log.warning("%s is refused: %s", switch.version, error, exc_info=not expected)
        return str(error) or repr(error)
    return None
