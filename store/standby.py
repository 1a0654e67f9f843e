"""Telling the processes that serve models of a switch, and hearing that they are ready for it."""

import secrets
import time
from collections.abc import Iterator

import msgspec

from store.database import Connection, as_json, column

_CLASS = int.from_bytes(b"agrs")  # of the advisory lock that each of them shares
_COMING, _READY = "agristream_coming", "agristream_ready"


class Coming(msgspec.Struct):
    name: str
    version: str | None  # None for the fallback
    token: str


class _Reply(msgspec.Struct):
    token: str
    problem: str | None


def attend(connection: Connection) -> None:
    """From now on, and while the connection lasts, a switch waits for its `reply`."""
    connection.execute(f"LISTEN {_COMING}; SELECT pg_advisory_lock_shared({_CLASS}, 0)")


def coming(connection: Connection, seconds: float) -> Iterator[Coming]:
    for notice in list(connection.notifies(timeout=seconds, stop_after=1)):
        yield msgspec.json.decode(notice.payload, type=Coming)


def reply(connection: Connection, switch: Coming, problem: str | None) -> None:
    _notify(connection, _READY, _Reply(switch.token, problem and problem[:1_000]))


def announce(connection: Connection, name: str, version: str | None, seconds: float) -> str | None:
    """Wait at most so long for all who attend, and return the first problem that one reports."""
    if not (awaited := _attending(connection)):
        return None
    switch, deadline = Coming(name, version, secrets.token_hex(8)), time.monotonic() + seconds
    connection.execute(f"LISTEN {_READY}")
    try:
        _notify(connection, _COMING, switch)
        while awaited and time.monotonic() < deadline:
            for notice in list(connection.notifies(timeout=0.5, stop_after=1)):
                if (said := msgspec.json.decode(notice.payload, type=_Reply)).token == switch.token:
                    if said.problem:
                        return said.problem
                    awaited.discard(notice.pid)
            awaited &= _attending(connection)
    finally:
        if not connection.closed:
            connection.execute(f"UNLISTEN {_READY}")
    return None


def _attending(connection: Connection) -> set[int]:
    query = f"""SELECT pid FROM pg_locks JOIN pg_database ON database = pg_database.oid
                WHERE locktype = 'advisory' AND (classid, objsubid) = ({_CLASS}, 2)
                  AND datname = current_database()"""
    return set(column(connection, query))


def _notify(connection: Connection, channel: str, message: msgspec.Struct) -> None:
    connection.execute("SELECT pg_notify(%s, %s)", [channel, as_json(message)])
