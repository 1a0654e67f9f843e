"""Refused events. A letter is open until it is sent again, dropped, erased or pruned."""

from collections.abc import Collection, Generator, Sequence
from datetime import datetime

import msgspec

from schemas.decoding import letter_id
from schemas.results import DeadLetter
from schemas.salvage import owners
from store import outbox
from store.database import IDS, Connection, as_json, column, json_parts, lock

_WITHHELD = "withheld: it names an erased user, and may be from before the erasure or after it"
_decode = msgspec.json.Decoder(DeadLetter).decode


def add(connection: Connection, letters: Sequence[DeadLetter]) -> None:
    """Each once, and nothing that an erasure covers."""
    rows = [
        dict(zip(("users", "timestamp"), owners(each.payload_base64), strict=True))
        | {"id": letter_id(each), "body": each}
        for each in letters
    ]
    query = """WITH added AS (
                   INSERT INTO dead_letters (id, user_hashes, timestamp, body)
                   SELECT id, ARRAY(SELECT user_hash(unnest(users))), timestamp, body
                   FROM json_to_recordset(%s::json)
                       AS new (id text, users text[], timestamp timestamptz, body json)
                   ON CONFLICT DO NOTHING RETURNING id, body)
               INSERT INTO outbox (topic, key, body) SELECT 'dead-letters', id, body FROM added"""
    for part in json_parts(rows):
        connection.execute(query, [part])
    if named := [row["id"] for row in rows if row["users"]]:
        _apply_erasures(connection, f"id = ANY({IDS})", [as_json(named)])


def erase(connection: Connection, user_ids: Collection[str] | None = None) -> None:
    """What the erasures of these users, or of all, cover."""
    if user_ids is None:
        _apply_erasures(connection, "true", [])
    else:
        named = f"""id = ANY(ARRAY(SELECT id FROM unnest({IDS}) AS erased, LATERAL (
                        SELECT id FROM dead_letters
                        WHERE user_hashes @> ARRAY[user_hash(erased)] OFFSET 0) AS naming))"""
        _apply_erasures(connection, named, [as_json(list(user_ids))])


def _apply_erasures(connection: Connection, which: str, parameters: list[str]) -> None:
    """A letter whose time is unknown leaves its origin behind, so that nothing vanishes unseen."""
    lock(connection, "erasures")
    covered = connection.execute(
        f"""SELECT id, timestamp IS NULL FROM dead_letters WHERE {which} AND EXISTS (
                SELECT FROM erasures WHERE user_hash = ANY(user_hashes)
                AND coalesce(timestamp <= until, true) OFFSET 0)""",
        parameters,
    ).fetchall()
    if not covered:
        return
    outbox.withdraw(connection, "dead-letters", [key for key, _ in covered])
    timed = [key for key, untimed in covered if not untimed]
    connection.execute(f"DELETE FROM dead_letters WHERE id = ANY({IDS})", [as_json(timed)])
    connection.execute(
        f"""WITH blanked AS (
                UPDATE dead_letters SET user_hashes = NULL, body = json_build_object(
                    'type', 'dead-letter', 'reason', %s::text, 'payload_base64', '',
                    'origin', body -> 'origin')
                WHERE id = ANY({IDS}) RETURNING id, body)
            INSERT INTO outbox (topic, key, body) SELECT 'dead-letters', id, body FROM blanked""",
        [_WITHHELD, as_json([key for key, untimed in covered if untimed])],
    )


def open_ids(connection: Connection) -> list[str]:
    """Oldest first."""
    return column(connection, "SELECT id FROM dead_letters WHERE body IS NOT NULL ORDER BY arrival")


def ids_like(connection: Connection, start: str) -> list[str]:
    """Up to two, open or closed."""
    query = "SELECT id FROM dead_letters WHERE id BETWEEN %s AND %s LIMIT 2"
    return column(connection, query, [start, start + "g"])  # ids are hexadecimal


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
        f"""UPDATE dead_letters SET body = NULL, user_hashes = NULL, timestamp = NULL
            WHERE id = ANY({IDS})""",
        [as_json(list(ids))],
    )
    outbox.withdraw(connection, "dead-letters", ids)  # no erasure could find them any more


def reopen(connection: Connection, letters: Sequence[DeadLetter]) -> None:
    query = f"DELETE FROM dead_letters WHERE id = ANY({IDS}) AND body IS NULL"
    connection.execute(query, [as_json([letter_id(each) for each in letters])])
    add(connection, letters)


def ids_before(connection: Connection, moment: datetime) -> list[str]:
    query = "SELECT id FROM dead_letters WHERE stored_at < %s AND body IS NOT NULL"
    return column(connection, query, [moment])
