"""Connections, migrations, transactions and locks."""

import logging
import random
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
import psycopg
from psycopg import errors
from psycopg.abc import Params, QueryNoTemplate
from psycopg.conninfo import conninfo_to_dict

from schemas.errors import ServiceError

T = TypeVar("T")
Connection = psycopg.Connection[tuple[Any, ...]]
Lock = Literal["recommendations", "matches", "scores", "askers", "outbox", "migrations"]

PART_BYTES = 8 * 2**20

DatabaseError = psycopg.Error
REFUSED_DATA = (psycopg.DataError, errors.ProgramLimitExceeded)  # the rows' fault, not the server's
_LOST_A_RACE = (errors.DeadlockDetected, errors.SerializationFailure, errors.UniqueViolation)
_MIGRATIONS = Path(__file__).with_name("migrations")
_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 20_000, "keepalives_idle": 10}

log = logging.getLogger(__name__)


def connect(url: str) -> Connection:
    """Our tables are in the schema `agristream`, so they can share a database with others."""
    try:
        options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url), "client_encoding": "utf8"}
    except psycopg.ProgrammingError:  # its message would quote the password
        raise ServiceError(
            "AGRISTREAM_DATABASE_URL is not of the form postgresql://user:password@host/database"
        ) from None
    try:
        # A plan prepared while a table was empty would go on scanning it when it is large.
        connection = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
    except psycopg.OperationalError as error:
        raise ServiceError(f"cannot reach PostgreSQL: {str(error).splitlines()[0]}") from None
    connection.execute(
        "SET search_path = agristream; SET timezone = 'UTC'; SET jit = off;"
        "SET default_transaction_isolation = 'read committed'; SET random_page_cost = 1.1"
    )
    return connection


def schema_revision(connection: Connection) -> str | None:
    if value(connection, "SELECT to_regclass('alembic_version')") is None:
        return None
    revision: str | None = value(connection, "SELECT version_num FROM alembic_version")
    return revision


def migrate(url: str) -> None:
    """Bring the schema up to date, in one transaction. Any number of processes may try at once."""
    newest = max(path.name.split("_")[0] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
    with connect(url) as connection:
        revision = schema_revision(connection)
        if revision == newest:
            return
        if revision is not None and revision > newest:
            raise ServiceError(f"the database has schema {revision}: it needs a newer agristream")
        if (encoding := value(connection, "SHOW server_encoding")) != "UTF8":
            raise ServiceError(f"the database's encoding is {encoding}: create one with UTF8")
        _upgrade(connection)


def _upgrade(connection: Connection) -> None:
    import sqlalchemy  # slow to import, and seldom needed
    from alembic import command, config

    lock_number = _lock_number("migrations")
    connection.execute("SELECT pg_advisory_lock(%s)", [lock_number])  # until the connection closes
    if value(connection, "SELECT to_regnamespace('agristream')") is None:
        connection.execute("CREATE SCHEMA agristream")
    connection.autocommit = False
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: connection)
    with engine.begin() as transaction:
        settings = config.Config(attributes={"connection": transaction})
        settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, "head")


def transact(connection: Connection, work: Callable[[], T]) -> T:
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


def _lock_number(name: Lock) -> int:
    return int.from_bytes(f"agri{name[:4]}".encode())


def lock(connection: Connection, name: Lock, shared: bool = False) -> None:
    """Wait for the lock, and hold it until the transaction ends."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    connection.execute(f"SELECT {function}(%s)", [_lock_number(name)])


def try_lock(connection: Connection, name: Lock) -> bool:
    return bool(value(connection, "SELECT pg_try_advisory_xact_lock(%s)", [_lock_number(name)]))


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
