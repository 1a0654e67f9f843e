"""Where PostgreSQL stands in Kafka's log."""

from collections.abc import Sequence

from schemas.errors import AgristreamError, LogMismatch
from store import offsets
from store.database import Connection
from store.offsets import Position
from streams.broker import Broker, Extent, Partition


def resume_points(connection: Connection, broker: Broker) -> dict[Partition, int]:
    """The next offset of every partition. Raises `LogMismatch` rather than skip events."""
    positions, problems = _survey(connection, broker)
    if problems:
        (topic, number), (problem, _) = next(iter(problems.items()))
        topics = " ".join(dict.fromkeys(topic for topic, _ in problems))
        raise LogMismatch(
            f"{topic}, partition {number}: {problem}. Replay any missing events from an event "
            f"log, then go on from the start of what Kafka holds with `agristream rewind {topics}`"
        )
    return {partition: position.next_offset for partition, position in positions.items()}


def _survey(
    connection: Connection, broker: Broker
) -> tuple[dict[Partition, Position], dict[Partition, tuple[str, Extent]]]:
    before = offsets.positions(connection)
    extents = broker.extents()
    for partition in extents.keys() - before.keys():
        extent = extents[partition]
        # What a platform's topic dropped before we first read it was never ours to apply.
        start = extent.start if broker.mapping.is_named(partition[0]) else 0
        offsets.begin(connection, *partition, Position(extent.topic_id, start))
    after = offsets.positions(connection)
    return after, {
        partition: (problem, extent)
        for partition, extent in extents.items()
        if partition in after
        and (problem := _problem(before.get(partition), after[partition], extent))
    }


def _problem(before: Position | None, after: Position, extent: Extent) -> str | None:
    """The extent was read between the two positions, and other workers move them meanwhile."""
    if after.topic_id != extent.topic_id:
        return "the topic was made anew, or this is another Kafka cluster"
    if after.next_offset < extent.start:
        return f"Kafka no longer holds offsets {after.next_offset} to {extent.start - 1}"
    if before and min(before.next_offset, after.next_offset) > extent.end:
        return f"the log ends at offset {extent.end}, but {after.next_offset} was reached before"
    return None


def unapplied(connection: Connection, broker: Broker) -> dict[Partition, range]:
    """The offsets that Kafka holds and that are not yet applied, where there are any."""
    stored, found = offsets.positions(connection), {}
    for partition, extent in broker.extents().items():
        position, applied = stored.get(partition), extent.start
        if position and position.topic_id == extent.topic_id:
            applied = position.next_offset
        if applied < extent.end:
            found[partition] = range(applied, extent.end)
    return found


def rewind(connection: Connection, broker: Broker, topics: Sequence[str]) -> int:
    """Move these topics' broken partitions to the start of what Kafka holds, and say how many.

    Sound ones stay: read again, an event with no id and no time would undo later edits.
    """
    known = broker.sources
    if unknown := [topic for topic in topics if topic not in known]:
        raise AgristreamError(f"{unknown[0]!r} is not one of the event topics: {', '.join(known)}")
    broken = {at: found for at, found in _survey(connection, broker)[1].items() if at[0] in topics}
    for partition, (_, extent) in broken.items():
        offsets.move(connection, *partition, Position(extent.topic_id, extent.start))
    return len(broken)
