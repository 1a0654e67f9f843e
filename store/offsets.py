"""How far each Kafka partition has been applied. Workers resume here, not at Kafka's copy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from store.database import Connection, as_json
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


def claim(connection: Connection, topic: str, partitions: Sequence[int]) -> dict[int, int]:
    """The next offsets. Their rows stay locked, which fences a worker that has lost a partition."""
    query = """SELECT partition, next_offset FROM offsets WHERE topic = %s AND partition = ANY(%s)
               ORDER BY partition FOR UPDATE"""
    return dict(connection.execute(query, [topic, list(partitions)]).fetchall())


def advance(connection: Connection, topic: str, next_offsets: Mapping[int, int]) -> None:
    connection.execute(
        """UPDATE offsets SET next_offset = value::bigint FROM json_each_text(%s::json)
           WHERE topic = %s AND partition = key::integer""",
        [as_json(next_offsets), topic],
    )


def move(connection: Connection, topic: str, partition: int, position: Position) -> None:
    connection.execute(
        "UPDATE offsets SET topic_id = %s, next_offset = %s WHERE topic = %s AND partition = %s",
        [*position, topic, partition],
    )
