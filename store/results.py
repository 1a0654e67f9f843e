"""Results. Whatever changes here enters the outbox in the same transaction."""

from collections.abc import Collection, Mapping
from typing import Literal

from msgspec import Struct

from store import outbox
from store.database import IDS, Connection, as_json, column, json_parts

Result = Literal["recommendations", "matches", "scores"]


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
    """Also drops their unsent versions, and deletes them from the compacted topic.

    That goes for those that are not stored too: a restored database may have forgotten them.
    """
    if ids:
        parameters = [as_json(sorted(ids)), result]
        connection.execute(f"DELETE FROM {result} WHERE id = ANY({IDS})", parameters[:1])
        outbox.withdraw(connection, result, ids)
        connection.execute(f"INSERT INTO outbox (key, topic) SELECT unnest({IDS}), %s", parameters)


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


def republish(connection: Connection, topic: Result | Literal["dead-letters"]) -> int:
    query = f"""INSERT INTO outbox (topic, key, body) SELECT %s, * FROM (
                    SELECT id, body FROM {topic.replace("-", "_")}
                    WHERE body IS NOT NULL ORDER BY id FOR SHARE) AS stored"""
    return connection.execute(query, [topic]).rowcount
