"""Results on their way to Kafka."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from store.database import IDS, PART_BYTES, Connection, as_json, lock_number, value


class Outgoing(NamedTuple):
    version: int  # rises with each result for a key, because its row is locked while this is drawn
    topic: str
    key: str
    body: str | None


def become_sender(connection: Connection) -> bool:
    """Only one connection is, and it stays so until it closes."""
    return bool(value(connection, "SELECT pg_try_advisory_lock(%s)", [lock_number("outbox")]))


def advance_versions(connection: Connection) -> None:
    """Move the numbering up to the clock's microsecond, which it never overtakes.

    So versions rise even over those that a restored or rebuilt database has forgotten.
    """
    connection.execute(
        f"""SELECT pg_advisory_lock({lock_number("versions")});
            SELECT setval('outbox_version_seq', now) FROM outbox_version_seq,
                CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint) AS now
            WHERE now > last_value + 100000;  -- more than others can draw within this statement
            SELECT pg_advisory_unlock({lock_number("versions")})"""
    )


def take(connection: Connection, limit: int) -> list[Outgoing]:
    """The oldest results."""
    rows = connection.execute(
        """SELECT version, topic, key, body::text FROM (
               SELECT *, sum(bytes) OVER (ORDER BY version) - bytes AS bytes_before
               FROM outbox ORDER BY version LIMIT %s) AS oldest
           WHERE bytes_before < %s ORDER BY version""",
        [limit, PART_BYTES],
    )
    return [Outgoing(*row) for row in rows.fetchall()]


def delete(connection: Connection, sent: Sequence[Outgoing]) -> None:
    """By exact version: a lower one may have been committed since these were taken."""
    query = f"DELETE FROM outbox WHERE version = ANY({IDS}::bigint[])"
    connection.execute(query, [as_json([row.version for row in sent])])


def withdraw(connection: Connection, topic: str, keys: Collection[str]) -> None:
    query = f"DELETE FROM outbox WHERE key = ANY({IDS}) AND topic = %s"
    connection.execute(query, [as_json(list(keys)), topic])


def size(connection: Connection) -> int:
    return int(value(connection, "SELECT count(*) FROM outbox"))
