"""Items, questions, answers, pairs and readings: the current event for each key."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec

from schemas.events import Answer, Event, Item, Pair, Question, Reading
from store.database import IDS, Connection, as_json, column, lock, stream, value


class StoredReading(Reading, tag="reading", kw_only=True):
    """Its `timestamp` is that of the measurements."""

    outcome_times: dict[str, datetime | None] = msgspec.field(default_factory=dict)


class Stored[E: Event](NamedTuple):
    event: E
    arrival: int  # of the first event with this key; an edit keeps its place
    revision: int


class Records[E: Event]:
    def __init__(self, table: str, kind: type[E]) -> None:
        self.table = table
        self.decode = msgspec.json.Decoder(kind).decode

    def get(self, connection: Connection, ids: Collection[str]) -> dict[str, E]:
        """The rows that exist, locked until commit."""
        rows = connection.execute(
            f"""SELECT id, event::text FROM {self.table}
                WHERE id = ANY({IDS}) ORDER BY id FOR UPDATE""",
            [as_json(list(ids))],
        )
        return {key: self.decode(event) for key, event in rows.fetchall()}

    def insert(self, connection: Connection, events: Mapping[str, E]) -> None:
        """If another writer got there first this fails, and `transact` starts over."""
        if events:
            connection.execute(
                f"""INSERT INTO {self.table} (id, event)
                    SELECT key, value::jsonb FROM json_each(%s::json)""",
                [as_json(events)],
            )

    def update(self, connection: Connection, events: Mapping[str, E]) -> None:
        if events:
            connection.execute(
                f"""UPDATE {self.table} SET event = value::jsonb, revision = DEFAULT
                    FROM json_each(%s::json) WHERE id = key""",
                [as_json(events)],
            )

    def since(
        self, connection: Connection, revision: int, also: Collection[str] = ()
    ) -> list[Stored[E]]:
        """What has changed after `revision`, and the rows `also`, in the order of arrival."""
        rows = connection.execute(
            f"""SELECT event::text, arrival, revision FROM {self.table}
                WHERE revision > %s OR id = ANY({IDS}) ORDER BY arrival""",
            [revision, as_json(list(also))],
        )
        return [Stored(self.decode(event), *numbers) for event, *numbers in rows.fetchall()]

    def all(self, connection: Connection, having: str | None = None) -> Iterator[E]:
        """In the order of their keys, so that training does not depend on how events arrived."""
        where = f"WHERE event ? '{having}'" if having else ""
        for (event,) in stream(
            connection, f"SELECT event::text FROM {self.table} {where} ORDER BY id"
        ):
            yield self.decode(event)


items = Records("items", Item)
questions = Records("questions", Question)
answers = Records("answers", Answer)
pairs = Records("pairs", Pair)
readings = Records("readings", StoredReading)


def unlink_erased_askers(connection: Connection, user_ids: Collection[str]) -> None:
    """An erased user's questions stay, for others to find, but no longer say who asked."""
    if user_ids:
        lock(connection, "erasures")
        connection.execute(
            f"""UPDATE questions SET event = event - 'user_id'
                FROM unnest({IDS}) AS asker JOIN erasures ON user_hash = user_hash(asker)
                WHERE event ->> 'user_id' = asker
                  AND coalesce((event ->> 'timestamp')::timestamptz <= until, true)""",
            [as_json(list(user_ids))],
        )


def first_seen(connection: Connection, topic: str, event_ids: Collection[str]) -> set[str]:
    """Note these event ids, and return those that are new."""
    return set(
        column(
            connection,
            f"""INSERT INTO seen_events SELECT %s, unnest({IDS})
                ON CONFLICT DO NOTHING RETURNING event_id""",
            [topic, as_json(sorted(event_ids))],
        )
    )


def any_stored(connection: Connection) -> bool:
    tables = ("clicks", "items", "questions", "answers", "pairs", "readings")
    query = "SELECT " + " OR ".join(f"EXISTS (SELECT FROM {table})" for table in tables)
    return bool(value(connection, query))
