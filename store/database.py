"""Connections, transactions and locks."""

import logging
import os
import random
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal

import msgspec
import psycopg
from psycopg import errors, pq
from psycopg.abc import Params, QueryNoTemplate
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from schemas.errors import ServiceError, Unreachable

Connection = psycopg.Connection[tuple[Any, ...]]
Lock = Literal[
    "recommendations",
    "matches",
    "scores",
    "erasures",  # of an erasure and something that names its user, the later sees the earlier
    "outbox",
    "versions",
    "migrations",
]

PART_BYTES = 8 * 2**20
PROCESS = f"agristream {os.getpid()}-{secrets.token_hex(6)}"  # names all of its connections

DatabaseError = psycopg.Error
Busy = errors.LockNotAvailable  # after `limit_waiting`
# The rows' fault, not the server's.
REFUSED_DATA = (psycopg.DataError, errors.CheckViolation, errors.ProgramLimitExceeded)
_LOST_A_RACE = (errors.DeadlockDetected, errors.SerializationFailure, errors.UniqueViolation)
_DEFAULTS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 20_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
}
# A server's own timeouts would cut off a batch that is busy with a model; see `store.pulse`.
_SESSION = """SET search_path = agristream; SET timezone = 'UTC'; SET datestyle = 'ISO';
    SET default_transaction_isolation = 'read committed'; SET jit = off; SET random_page_cost = 1.1;
    SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"""

log = logging.getLogger(__name__)


def connect(url: str, process: str = PROCESS) -> Connection:
    """Our tables are in the schema `agristream`, so they can share a database with others.

    `process` is the one whose pulse keeps this connection's locks.
    """
    options: dict[str, Any] = _DEFAULTS | _parse(url)
    options |= {"client_encoding": "utf8", "application_name": process}
    try:
        return _open(options)
    except psycopg.OperationalError as error:
        problem = f"cannot reach PostgreSQL: {str(error).splitlines()[0]}"
        timed_out = isinstance(error, errors.ConnectionTimeout)
    if timed_out or pq.PGconn.ping(make_conninfo(**options).encode()) != pq.Ping.OK:
        raise Unreachable(problem)
    try:
        return _open(options)  # it may have come up just now
    except psycopg.OperationalError:
        raise ServiceError(problem) from None


def _parse(url: str) -> dict[str, Any]:
    """No message may quote the URL, nor a part into which its password has spilled."""
    try:
        options = conninfo_to_dict(url)
    except psycopg.ProgrammingError, UnicodeError:
        options = None
    if options is None or (
        url.startswith("postgres")
        and any("@" in str(options.get(part)) for part in ("host", "port", "dbname"))
    ):
        raise ServiceError(
            "AGRISTREAM_DATABASE_URL is not of the form postgresql://user:password@host/database "
            "(in a password, write @ as %40, / as %2F and % as %25)"
        )
    return options


def _open(options: dict[str, Any]) -> Connection:
    # A plan prepared while a table was empty would go on scanning it when it is large.
    connection = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
    connection.execute(_SESSION)
    return connection


def session_id(connection: Connection) -> int:
    return int(value(connection, "SELECT pg_backend_pid()"))


def end_session(connection: Connection, session: int) -> None:
    """End one of ours whose connection broke: the server may not know, and keep its locks."""
    connection.execute(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE pid = %s AND pid <> pg_backend_pid() AND application_name = %s""",
        [session, PROCESS],
    )


def limit_waiting(connection: Connection, seconds: float) -> None:
    connection.execute("SELECT set_config('lock_timeout', %s, false)", [f"{seconds}s"])


def transact[T](connection: Connection, work: Callable[[], T]) -> T:
    """Run `work` in a transaction, and again if it lost a race with another writer."""
    for attempt in range(50):
        try:
            with connection.transaction():
                return work()
        except _LOST_A_RACE as error:
            log.debug("retrying after %s", type(error).__name__)
            time.sleep(random.uniform(0, 0.01 * attempt))
    with connection.transaction():
        return work()


@contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    """All that is read in this block is of one moment."""
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield


def now(connection: Connection) -> datetime:
    """By the server's clock, on which all hosts agree."""
    moment: datetime = value(connection, "SELECT clock_timestamp()")
    return moment


def lock_number(name: Lock) -> int:
    return int.from_bytes(f"agri{name[:4]}".encode())


def lock(connection: Connection, name: Lock, shared: bool = False) -> None:
    """Wait for the lock, and hold it until the transaction ends."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    connection.execute(f"SELECT {function}(%s)", [lock_number(name)])


def transaction_id(connection: Connection) -> str:
    return str(value(connection, "SELECT pg_current_xact_id()::text"))


def value(connection: Connection, query: QueryNoTemplate, params: Params | None = None) -> Any:
    row = connection.execute(query, params).fetchone()
    return None if row is None else row[0]


def column(
    connection: Connection, query: QueryNoTemplate, params: Params | None = None
) -> list[Any]:
    return [row[0] for row in connection.execute(query, params).fetchall()]


def stream(connection: Connection, query: QueryNoTemplate) -> Iterator[tuple[Any, ...]]:
    """Rows from one snapshot, fetched a part at a time."""
    with connection.transaction(), connection.cursor("rows") as cursor:
        cursor.itersize = 1_000
        yield from cursor.execute(query)


def as_json(rows: object) -> str:
    """Many values as one parameter, which msgspec encodes far faster than psycopg does an array."""
    return msgspec.json.encode(rows).decode()


def json_parts(rows: Iterable[object]) -> Iterator[str]:
    """The same in parts of bounded size: PostgreSQL drops a connection that sends it a gigabyte."""
    part, size = [], 0
    for row in rows:
        part.append(encoded := msgspec.json.encode(row))
        if (size := size + len(encoded)) > PART_BYTES:
            yield f"[{b','.join(part).decode()}]"
            part, size = [], 0
    if part:
        yield f"[{b','.join(part).decode()}]"


# Stands for a list of ids passed through `as_json`.
IDS = "ARRAY(SELECT json_array_elements_text(%s::json))"
