"""Results on their way to Kafka."""

from collections.abc import Sequence
from typing import NamedTuple

from store.database import PART_BYTES, Connection, try_lock, value


class Outgoing(NamedTuple):
    version: int  # rises with each result for a key, because its row is locked while this is drawn
    topic: str
    key: str
    body: str | None


def take(connection: Connection, limit: int) -> list[Outgoing]:
    """The oldest results, or none if another process is sending."""
    if not try_lock(connection, "outbox"):
        return []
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
    connection.execute(
        "DELETE FROM outbox WHERE version = ANY(%s)", [[row.version for row in sent]]
    )


def size(connection: Connection) -> int:
    return int(value(connection, "SELECT count(*) FROM outbox"))
