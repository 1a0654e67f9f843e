"""Results and dead letters. Whatever changes here enters the outbox in the same statement."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from schemas.decoding import letter_id, owner
from schemas.results import DeadLetter
from store.database import IDS, Connection, as_json, column, json_parts

Result = Literal["recommendations", "matches", "scores"]

_ERASED = """EXISTS (SELECT FROM erasures WHERE user_hash = letter.user_hash
                     AND coalesce(letter.timestamp <= until, true))"""


def save(
    connection: Connection,
    result: Result,
    bodies: Mapping[str, Struct],
    bases: Mapping[str, list[int]] | None = None,
) -> None:
    """Store and publish those that differ. One from an older basis never replaces a newer one."""
    rows = (
        {"id": key, "basis": bases[key] if bases else [], "body": body}
        for key, body in sorted(bodies.items())
    )
    query = f"""WITH changed AS (
                INSERT INTO {result} AS old
                SELECT * FROM json_to_recordset(%s::json)
                    AS new (id text, basis bigint[], body json)
                ON CONFLICT (id) DO UPDATE SET basis = excluded.basis, body = excluded.body
                WHERE excluded.basis > old.basis
                   OR excluded.basis = old.basis AND excluded.body::text <> old.body::text
                RETURNING id, body)
            INSERT INTO outbox (topic, key, body) SELECT %s, id, body FROM changed"""
    for part in json_parts(rows):
        connection.execute(query, [part, result])


def delete(connection: Connection, result: Result, ids: Collection[str]) -> None:
    """Also drops their unsent versions, and deletes them from the compacted topic."""
    if ids:
        connection.execute(
            f"""WITH gone AS (DELETE FROM {result} WHERE id = ANY({IDS}) RETURNING id),
                unsent AS (DELETE FROM outbox USING gone WHERE topic = %s AND key = id)
                INSERT INTO outbox (topic, key) SELECT %s, id FROM gone""",
            [as_json(list(ids)), result, result],
        )


def matches_naming(connection: Connection, question_ids: Collection[str]) -> list[str]:
    """The questions that have one of these among their candidates."""
    query = f"SELECT id FROM matches WHERE candidate_ids(body) ?| {IDS}"
    return column(connection, query, [as_json(list(question_ids))])


def short_lists(connection: Connection) -> list[str]:
    query = "SELECT id FROM recommendations WHERE json_array_length(body -> 'items') < 10"
    return column(connection, query)


def lists_naming(connection: Connection, item_ids: Collection[str]) -> list[str]:
    query = f"""SELECT id FROM recommendations
                WHERE jsonb_path_query_array(body::jsonb, '$.items[*].item_id') ?| {IDS}"""
    return column(connection, query, [as_json(list(item_ids))])


def list_sources(
    connection: Connection, user_ids: Collection[str]
) -> dict[str, tuple[list[int], str]]:
    """The basis and the model version of each user's stored list."""
    rows = connection.execute(
        f"SELECT id, basis, body ->> 'model_version' FROM recommendations WHERE id = ANY({IDS})",
        [as_json(list(user_ids))],
    )
    return {user_id: (basis, version) for user_id, basis, version in rows.fetchall()}


def aged_lists(connection: Connection, fallback: str) -> list[str]:
    """Those from an earlier catalogue, or from the fallback, whose counts move with each click."""
    query = """SELECT id FROM recommendations WHERE body ->> 'model_version' = %s
               OR basis[2] < (SELECT max(revision) FROM items)"""
    return column(connection, query, [fallback])


def add_dead_letters(connection: Connection, letters: Sequence[DeadLetter]) -> None:
    """Each once, and none that an erasure covers."""
    rows = (
        dict(zip(("user_id", "timestamp"), owner(each), strict=True), id=letter_id(each), body=each)
        for each in letters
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


def delete_erased_dead_letters(connection: Connection, user_ids: Collection[str]) -> None:
    connection.execute(
        f"""WITH gone AS (
                DELETE FROM dead_letters AS letter
                WHERE user_hash IN (SELECT user_hash(unnest({IDS}))) AND {_ERASED} RETURNING id)
            DELETE FROM outbox USING gone WHERE topic = 'dead-letters' AND key = id""",
        [as_json(list(user_ids))],
    )
