"""Connections that threads borrow, and that another thread can cut when the server hangs."""

import os
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from psycopg.pq import TransactionStatus

from store.database import Connection, DatabaseError, connect, limit_waiting


class Pool:
    """It has as many as were in use at once. The URL is asked anew, since a home's may change."""

    def __init__(self, url: Callable[[], str], lock_seconds: float) -> None:
        self._url, self._lock_seconds = url, lock_seconds
        self._idle: list[Connection] = []
        self._lent: set[Connection] = set()
        self._lock = threading.Lock()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = (reused := self._reuse()) or connect(self._url())
        with self._lock:
            self._lent.add(connection)
        try:
            if reused is None:
                limit_waiting(connection, self._lock_seconds)
            yield connection
        finally:
            with self._lock:
                self._lent.remove(connection)
                self._idle.append(connection)

    def cut(self) -> None:
        """Whoever waits for the server gets an error at once."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()
            for connection in self._lent:
                with (
                    suppress(OSError, DatabaseError),
                    socket.socket(fileno=os.dup(connection.fileno())) as twin,
                ):
                    twin.shutdown(socket.SHUT_RDWR)

    def _reuse(self) -> Connection | None:
        with self._lock:
            while self._idle:
                if _is_sound(connection := self._idle.pop()):
                    return connection
                connection.close()
        return None


def _is_sound(connection: Connection) -> bool:
    """With no round trip: a server speaks on an idle connection only to end it."""
    if connection.pgconn.transaction_status != TransactionStatus.IDLE:
        return False
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return not poll.poll(0)
