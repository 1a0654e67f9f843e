"""Results that are due to be computed again: after a click, a new model or a withdrawal."""

from collections.abc import Sequence

from store.database import IDS, Connection, as_json, value
from store.results import Result

IDS_PER_ROW = 1_000
_EVERY_ID: dict[Result, str] = {
    "recommendations": "SELECT user_id AS id, user_id AS turn FROM users",
    "matches": "SELECT id, arrival AS turn FROM questions",
    "scores": "SELECT id, id AS turn FROM readings",
}


def add(connection: Connection, result: Result, ids: Sequence[str]) -> None:
    for start in range(0, len(ids), IDS_PER_ROW):
        connection.execute(
            f"INSERT INTO backlog (result, ids) VALUES (%s, {IDS})",
            [result, as_json(ids[start : start + IDS_PER_ROW])],
        )


def add_all(connection: Connection, result: Result) -> None:
    connection.execute(
        f"""INSERT INTO backlog (result, ids) SELECT %s, array_agg(id)
            FROM (SELECT id, (row_number() OVER (ORDER BY turn) - 1) / %s AS part
                  FROM ({_EVERY_ID[result]}) AS every) AS numbered
            GROUP BY part ORDER BY part""",
        [result, IDS_PER_ROW],
    )


def take(connection: Connection, result: Result, up_to: int | None = None) -> list[str]:
    """Remove some ids, which return if the transaction fails. With `up_to`, wait for others."""
    query = f"""DELETE FROM backlog WHERE (result, position) = (
                    SELECT result, position FROM backlog
                    WHERE result = %s AND position <= coalesce(%s, position)
                    ORDER BY position LIMIT 1 FOR UPDATE {"SKIP LOCKED" if up_to is None else ""})
                RETURNING ids"""
    ids: list[str] = []
    while len(ids) < IDS_PER_ROW and (more := value(connection, query, [result, up_to])):
        ids += more
    return list(dict.fromkeys(ids))


def end(connection: Connection, result: Result) -> int:
    query = "SELECT coalesce(max(position), 0) FROM backlog WHERE result = %s"
    return int(value(connection, query, [result]))


def size(connection: Connection, result: Result | None = None) -> int:
    query = "SELECT sum(cardinality(ids)) FROM backlog WHERE result = coalesce(%s, result)"
    return int(value(connection, query, [result]) or 0)
