"""Where PostgreSQL stands in Kafka's log."""

from schemas.errors import LogMismatch
from store import offsets
from store.database import Connection
from store.offsets import Position
from streams.broker import Broker, Extent, Partition


def resume_points(connection: Connection, broker: Broker) -> dict[Partition, int]:
    """The next offset of every partition. Raises `LogMismatch` rather than skip events."""
    before = offsets.positions(connection)
    extents = broker.extents()
    for partition in extents.keys() - before.keys():
        topic_id, start, _ = extents[partition]
        offsets.begin(connection, *partition, Position(topic_id, start))
    positions = offsets.positions(connection)
    for partition, position in before.items():
        # One that moved meanwhile may be past the extent that was read, and is judged next time.
        still = partition in extents and positions.get(partition) == position
        if still and (problem := _problem(position, extents[partition])):
            raise LogMismatch(_explain(partition, problem))
    return {partition: position.next_offset for partition, position in positions.items()}


def lag(connection: Connection, broker: Broker) -> int:
    """Events in Kafka that are not yet applied."""
    stored, total = offsets.positions(connection), 0
    for partition, extent in broker.extents().items():
        position, applied = stored.get(partition), extent.start
        if position and position.topic_id == extent.topic_id:
            applied = position.next_offset
        total += max(0, extent.end - applied)
    return total


def _problem(position: Position, extent: Extent) -> str | None:
    if position.topic_id != extent.topic_id:
        return "the topic was made anew, or this is another Kafka cluster"
    if position.next_offset < extent.start:
        return f"Kafka no longer holds offsets {position.next_offset} to {extent.start - 1}"
    if position.next_offset > extent.end:
        return f"the log ends at offset {extent.end}, but {position.next_offset} was reached before"
    return None


def _explain(partition: Partition, problem: str) -> str:
    topic, number = partition
    return (
        f"{topic}, partition {number}: {problem}. Replay any missing events from an event log, "
        f"then go on from the start of what Kafka holds with `agristream rewind {topic}`"
    )
