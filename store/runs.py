"""Training runs: one at a time for each model, on whichever host, and each with its outcome."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

import msgspec

from store.database import Connection, as_json, column, value
from store.extents import Extent

Cause = Literal["command", "first", "schedule", "growth", "drift"]
Outcome = Literal["running", "promoted", "refused", "held", "skipped", "failed"]

_LOCK = f"{int.from_bytes(b'agrt')}, hashtext(%s)"


class Run(msgspec.Struct):
    number: int
    name: str
    variant: str
    cause: Cause
    started: datetime
    ended: datetime | None
    outcome: Outcome
    detail: str
    version: str | None
    extent: Extent | None  # of what it read


@contextmanager
def turn(connection: Connection, name: str, wait: bool = False) -> Iterator[bool]:
    """Whether the turn is ours. It goes with the connection, and so does the power to publish."""
    take = "pg_advisory_lock({}) IS NOT NULL" if wait else "pg_try_advisory_lock({})"
    if not value(connection, f"SELECT {take.format(_LOCK)}", [name]):
        yield False
        return
    try:
        connection.execute(
            """UPDATE runs SET outcome = 'failed', ended = clock_timestamp(),
                   detail = 'its process was stopped, killed or cut off'
               WHERE name = %s AND outcome = 'running'""",
            [name],
        )
        yield True
    finally:
        if not connection.closed:
            connection.execute(f"SELECT pg_advisory_unlock({_LOCK})", [name])


def start(connection: Connection, name: str, variant: str, cause: Cause) -> int:
    """The caller has the turn."""
    query = "INSERT INTO runs (name, variant, cause) VALUES (%s, %s, %s) RETURNING number"
    return int(value(connection, query, [name, variant, cause]))


def end(
    connection: Connection,
    number: int,
    outcome: Outcome,
    detail: str,
    extent: Extent | None = None,
    version: str | None = None,
) -> None:
    connection.execute(
        """UPDATE runs SET ended = clock_timestamp(), outcome = %s, detail = %s, extent = %s::json,
               version = %s WHERE number = %s AND outcome = 'running'""",
        [outcome, detail, extent and as_json(extent), version, number],
    )


def is_running(connection: Connection, number: int) -> bool:
    """It is not if the database has been restored to a time before it."""
    query = "SELECT EXISTS (SELECT FROM runs WHERE number = %s AND outcome = 'running')"
    return bool(value(connection, query, [number]))


def recent(connection: Connection, name: str | None = None, limit: int = 50) -> list[Run]:
    """The newest first."""
    return _runs(connection, "name = coalesce(%s, name)", name, limit)


def newest(connection: Connection, name: str) -> int | None:
    number: int | None = value(connection, "SELECT max(number) FROM runs WHERE name = %s", [name])
    return number


def has_trained(connection: Connection, name: str) -> bool:
    """A default variant, whatever the gate said of it."""
    query = """SELECT EXISTS (SELECT FROM runs WHERE name = %s AND variant = 'default'
                              AND outcome IN ('promoted', 'refused', 'held'))"""
    return bool(value(connection, query, [name]))


def last_completed(connection: Connection, name: str) -> Run | None:
    """Of the default variant."""
    wanted = "name = %s AND variant = 'default' AND extent IS NOT NULL"
    return next(iter(_runs(connection, wanted, name, 1)), None)


def _runs(connection: Connection, wanted: str, name: str | None, limit: int) -> list[Run]:
    query = f"SELECT row_to_json(runs)::text FROM runs WHERE {wanted} ORDER BY number DESC LIMIT %s"
    return [msgspec.json.decode(row, type=Run) for row in column(connection, query, [name, limit])]


def counts(connection: Connection) -> list[tuple[str, Outcome, int]]:
    """By model and outcome."""
    query = "SELECT name, outcome, count(*) FROM runs GROUP BY 1, 2 ORDER BY 1, 2"
    return [(name, outcome, count) for name, outcome, count in connection.execute(query)]
