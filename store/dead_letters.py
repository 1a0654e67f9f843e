"""Refused events. A letter is open until it is sent again, dropped, erased or pruned."""

from collections.abc import Collection, Generator, Sequence
from datetime import datetime

import msgspec

from schemas.decoding import letter_id
from schemas.results import DeadLetter
from schemas.salvage import owner
from store.database import IDS, Connection, as_json, column, json_parts, lock

_ERASED = """EXISTS (SELECT FROM erasures WHERE user_hash = letter.user_hash
                     AND coalesce(letter.timestamp <= until, true))"""
_decode = msgspec.json.Decoder(DeadLetter).decode


def add(connection: Connection, letters: Sequence[DeadLetter]) -> None:
    """Each once, and none that an erasure covers."""
    owners = [owner(letter.payload_base64) for letter in letters]
    if any(user_id for user_id, _ in owners):
        lock(connection, "erasures")
    rows = (
        {"id": letter_id(letter), "user_id": user_id, "timestamp": timestamp, "body": letter}
        for letter, (user_id, timestamp) in zip(letters, owners, strict=True)
    )
    query = f"""WITH added AS (
                    INSERT INTO dead_letters (id, user_hash, timestamp, body)
                    SELECT * FROM (
                        SELECT id, user_hash(user_id), timestamp, body
                        FROM json_to_recordset(%s::json)
                            AS new (id text, user_id text, timestamp timestamptz, body json)
                    ) AS letter WHERE NOT {_ERASED}
                    ON CONFLICT DO NOTHING RETURNING id, body)
                INSERT INTO outbox (topic, key, body) SELECT 'dead-letters', id, body FROM added"""
    for part in json_parts(rows):
        connection.execute(query, [part])


def open_ids(connection: Connection, starting: str = "") -> list[str]:
    """Oldest first."""
    query = """SELECT id FROM dead_letters
               WHERE body IS NOT NULL AND starts_with(id, %s) ORDER BY arrival"""
    return column(connection, query, [starting])


def read(connection: Connection, ids: Sequence[str]) -> Generator[tuple[str, DeadLetter]]:
    """Those that are open, in this order, fetched a few at a time."""
    query = f"SELECT id, body::text FROM dead_letters WHERE id = ANY({IDS}) AND body IS NOT NULL"
    for start in range(0, len(ids), 100):
        part = ids[start : start + 100]
        bodies: dict[str, str] = dict(connection.execute(query, [as_json(part)]).fetchall())
        yield from ((key, _decode(bodies[key])) for key in part if key in bodies)


def close(connection: Connection, ids: Collection[str]) -> None:
    """The id alone stays, so that reading the same event again does not open its letter anew."""
    connection.execute(
        f"""UPDATE dead_letters SET body = NULL, user_hash = NULL, timestamp = NULL
            WHERE id = ANY({IDS})""",
        [as_json(list(ids))],
    )


def delete_erased(connection: Connection, user_ids: Collection[str] | None = None) -> None:
    """Of these users, or of all."""
    lock(connection, "erasures")
    whose = "true" if user_ids is None else f"user_hash IN (SELECT user_hash(unnest({IDS})))"
    connection.execute(
        f"""WITH gone AS (
                DELETE FROM dead_letters AS letter WHERE {whose} AND {_ERASED} RETURNING id)
            DELETE FROM outbox USING gone WHERE topic = 'dead-letters' AND key = id""",
        None if user_ids is None else [as_json(list(user_ids))],
    )


def delete_before(connection: Connection, moment: datetime) -> int:
    query = "DELETE FROM dead_letters WHERE stored_at < %s AND body IS NOT NULL"
    return connection.execute(query, [moment]).rowcount
