"""How far each Kafka partition has been applied. Workers resume here, not at Kafka's copy."""

from typing import NamedTuple

from store.database import Connection, value
from store.schema import schema_revision


class Position(NamedTuple):
    topic_id: str  # differs if the topic is deleted and made again
    next_offset: int


def positions(connection: Connection) -> dict[tuple[str, int], Position]:
    if schema_revision(connection) is None:
        return {}
    rows = connection.execute("SELECT topic, partition, topic_id, next_offset FROM offsets")
    return {(topic, partition): Position(*position) for topic, partition, *position in rows}


def begin(connection: Connection, topic: str, partition: int, start: Position) -> None:
    """Where to start in a partition, unless it has been read before."""
    connection.execute(
        "INSERT INTO offsets VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING",
        [topic, partition, *start],
    )


def claim(connection: Connection, topic: str, partition: int) -> int | None:
    """The next offset. Its row stays locked, which fences a worker that has lost the partition."""
    next_offset: int | None = value(
        connection,
        "SELECT next_offset FROM offsets WHERE topic = %s AND partition = %s FOR UPDATE",
        [topic, partition],
    )
    return next_offset


def advance(connection: Connection, topic: str, partition: int, next_offset: int) -> None:
    connection.execute(
        "UPDATE offsets SET next_offset = %s WHERE topic = %s AND partition = %s",
        [next_offset, topic, partition],
    )


def move(connection: Connection, topic: str, partition: int, position: Position) -> None:
    connection.execute(
        "UPDATE offsets SET topic_id = %s, next_offset = %s WHERE topic = %s AND partition = %s",
        [*position, topic, partition],
    )
