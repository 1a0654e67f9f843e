"""The catalogue."""

from collections.abc import Sequence

from schemas.events import Event, Item
from store import backlog, records, results
from store.database import Connection, lock
from streams.handlers.upserts import unseen, upsert


def handle_items(connection: Connection, events: Sequence[Event]) -> None:
    lock(connection, "recommendations")  # no list is being made from the catalogue as it was
    items = [event for event in unseen(connection, "items", events) if isinstance(event, Item)]
    added, edited, _ = upsert(connection, records.items, items)
    if not added and not edited:
        return
    # Other lists meet the change when they are next computed; these two kinds are wrong now.
    due = results.short_lists(connection)
    if withdrawn := {item.key for item in items if item.withdrawn} & {*added, *edited}:
        due += results.lists_naming(connection, withdrawn)
    backlog.add(connection, "recommendations", due)
