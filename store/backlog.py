"""Results that are due to be computed again: after a click, a new model or a withdrawal."""

from collections.abc import Sequence
from typing import Literal

from store.database import IDS, Connection, as_json, value
from store.results import Result

Due = Result | Literal["plots"]  # see `store.plots`

IDS_PER_ROW = 1_000
_EVERY_ID: dict[Result, str] = {
    "recommendations": "SELECT user_id AS id, user_id AS turn FROM users",
    "matches": "SELECT id, arrival AS turn FROM questions",
    "scores": "SELECT id, id AS turn FROM readings",
}


def add(connection: Connection, result: Due, ids: Sequence[str]) -> None:
    for start in range(0, len(ids), IDS_PER_ROW):
        connection.execute(
            f"INSERT INTO backlog (result, ids) VALUES (%s, {IDS})",
            [result, as_json(ids[start : start + IDS_PER_ROW])],
        )


def put_off(connection: Connection, result: Due, ids: Sequence[str]) -> None:
    """Workers take these in a minute."""
    connection.execute(
        f"""INSERT INTO backlog (result, ids, not_before)
            VALUES (%s, {IDS}, clock_timestamp() + interval '1 min')""",
        [result, as_json(ids)],
    )


def remove(connection: Connection, result: Due, ids: Sequence[str]) -> None:
    """Rows that are locked are passed over: whoever has taken one is deleting it.

    IS TRUE makes PostgreSQL hash the ids, where it would otherwise compare every pair.
    """
    connection.execute(
        f"""WITH unwanted AS (SELECT unnest({IDS}) AS id)
            UPDATE backlog SET ids = ARRAY(
                SELECT id FROM unnest(ids) AS id WHERE id NOT IN (TABLE unwanted))
            WHERE (result, position) IN (
                SELECT result, position FROM backlog WHERE result = %s
                AND EXISTS (SELECT FROM unnest(ids) AS id WHERE (id IN (TABLE unwanted)) IS TRUE)
                FOR UPDATE SKIP LOCKED)""",
        [as_json(ids), result],
    )


def add_all(connection: Connection, result: Result) -> None:
    connection.execute(
        f"""INSERT INTO backlog (result, ids) SELECT %s, array_agg(id)
            FROM (SELECT id, (row_number() OVER (ORDER BY turn) - 1) / %s AS part
                  FROM ({_EVERY_ID[result]}) AS every) AS numbered
            GROUP BY part ORDER BY part""",
        [result, IDS_PER_ROW],
    )


def take(connection: Connection, result: Due, up_to: int | None = None) -> list[str]:
    """Remove some ids, which return if the transaction fails.

    With `up_to`, for a reader, it waits for others and takes what was put off too.
    """
    wanted, locked = ("position <= %(up_to)s", "")
    if up_to is None:
        wanted, locked = "not_before <= now()", "SKIP LOCKED"
    query = f"""DELETE FROM backlog WHERE (result, position) = (
                    SELECT result, position FROM backlog WHERE result = %(result)s AND {wanted}
                    ORDER BY position LIMIT 1 FOR UPDATE {locked})
                RETURNING ids"""
    parameters = {"result": result, "up_to": up_to}
    ids: list[str] = []
    while len(ids) < IDS_PER_ROW and (more := value(connection, query, parameters)) is not None:
        ids += more
    return list(dict.fromkeys(ids))


def end(connection: Connection, result: Due) -> int:
    query = "SELECT coalesce(max(position), 0) FROM backlog WHERE result = %s"
    return int(value(connection, query, [result]))


def failing(connection: Connection, result: Result) -> int:
    query = """SELECT count(DISTINCT id) FROM backlog, unnest(ids) AS id
               WHERE result = %s AND not_before > '-infinity'"""
    return int(value(connection, query, [result]))


def size(connection: Connection, result: Result | None = None) -> int:
    query = "SELECT sum(cardinality(ids)) FROM backlog WHERE result = coalesce(%s, result)"
    return int(value(connection, query, [result]) or 0)
