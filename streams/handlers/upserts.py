"""The rule that items, questions, answers, pairs and readings share."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from schemas.events import Event
from store import records
from store.database import Connection
from store.records import Records


class Changes[E: Event](NamedTuple):
    """By key, as now stored."""

    added: dict[str, E]
    edited: dict[str, E]
    replaced: list[E]  # by the edits


def unseen(connection: Connection, topic: str, events: Sequence[Event]) -> list[Event]:
    """Leave out events whose `event_id` has been applied, or stands earlier in the batch."""
    ids = {event.event_id for event in events if event.event_id}
    new = records.first_seen(connection, topic, ids) if ids else set()
    kept = []
    for event in events:
        if event.event_id is None or event.event_id in new:
            new.discard(event.event_id or "")
            kept.append(event)
    return kept


def supersedes(new: datetime | None, old: datetime | None) -> bool:
    """The later timestamp wins, else the later arrival."""
    return new is None or old is None or new >= old


def latest[E: Event](old: E, new: E) -> E:
    if not supersedes(new.timestamp, old.timestamp):
        return old
    # Keeping the latest timestamp seen is what makes loading a file twice change nothing.
    return replace(new, timestamp=new.timestamp or old.timestamp)


def upsert[E: Event](
    connection: Connection,
    table: Records[E],
    events: Sequence[E],
    merge: Callable[[E, E], E] = latest,
) -> Changes[E]:
    stored = table.get(connection, {event.key for event in events}) if events else {}
    current = dict(stored)
    for event in events:
        key = event.key
        current[key] = merge(current[key], event) if key in current else event
    added = {key: event for key, event in current.items() if key not in stored}
    edited = {key: current[key] for key, old in stored.items() if current[key] != old}
    table.insert(connection, added)
    table.update(connection, edited)
    return Changes(added, edited, [stored[key] for key in edited])
