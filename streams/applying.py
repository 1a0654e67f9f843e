"""A topic's handler on a batch. What cannot be read, or makes it fail, is a dead letter."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from schemas.decoding import Entry, as_line, refuse
from schemas.errors import ServiceError
from schemas.events import Click, Event, Item, Question, Reading
from schemas.results import DeadLetter
from store import dead_letters
from store.database import Connection
from streams.isolation import attempt, isolate

Handlers = Mapping[str, Callable[[Connection, Sequence[Event]], None]]


def apply_or_refuse(
    connection: Connection, handlers: Handlers, name: str, entries: Sequence[Entry]
) -> list[DeadLetter]:
    handler = partial(handlers[name], connection)

    def handle(part: Sequence[Entry]) -> None:
        handler([each.event for each in part if isinstance(each.event, Event)])

    def check() -> None:
        if failure := attempt(connection, lambda: handler([_sound_event(name)]), keep=False):
            raise ServiceError(f"even sound {name} cannot be applied: {failure}")

    good = [each for each in entries if isinstance(each.event, Event)]
    letters = [each.event for each in entries if isinstance(each.event, DeadLetter)]
    letters += [
        refuse(f"it could not be applied: {failure}", _to_resend(entry), entry.origin)
        for entry, failure in isolate(connection, handle, good, check)
    ]
    dead_letters.add(connection, letters)
    return letters


def _to_resend(entry: Entry) -> bytes:
    """It keeps the id or the time that it was given, so it counts once however it comes again."""
    return as_line(entry) if entry.rewritten or isinstance(entry.event, Reading) else entry.payload


def _sound_event(name: str) -> Event:
    """One that the topic's handler and its models must be able to take."""
    key = uuid.uuid4().hex
    return {
        "items": Item(item_id=key, title="Rainfall"),
        "clicks": Click(user_id=key, item_id=key, timestamp=datetime.now(UTC)),
        "questions": Question(question_id=key, text="水稻怎么施肥"),
        "readings": Reading(reading_id=key, ph=6.5, dbh_cm=20),
    }[name]
