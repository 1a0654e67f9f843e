"""Every trained model, and which version of each is live."""

from datetime import datetime

import msgspec

from schemas.errors import ModelError
from store import backlog
from store.database import Connection, as_json, column, lock, value
from store.results import Result

RESULT_OF: dict[str, Result] = {
    "recommender": "recommendations",
    "questions": "matches",
    "crop": "scores",
    "height": "scores",
}


class Report(msgspec.Struct):
    """How a training went. Losses are means over the held-out rows."""

    loss_name: str
    loss: float
    rivals: dict[str, float]
    passed: bool
    training_rows: int
    held_out_rows: int
    seed: int
    device: str
    seconds: float
    left_out: list[str] = []


class Version(msgspec.Struct):
    version: str
    name: str
    variant: str
    live: bool
    trained_at: datetime
    report: Report


def add(
    connection: Connection, name: str, variant: str, report: Report, spec: bytes, weights: bytes
) -> str:
    return str(
        value(
            connection,
            """INSERT INTO models (name, variant, report, spec, weights)
               VALUES (%s, %s, %s::json, %s::json, %b) RETURNING version""",
            [name, variant, as_json(report), spec.decode(), weights],
        )
    )


def promote(connection: Connection, version: str) -> None:
    """Make a version live, and have every result of that model computed again.

    Writers of results hold this lock while they use a model, so each of their results is either
    committed before the backlog is filled or comes from the new version.
    """
    with connection.transaction():
        name = value(connection, "SELECT name FROM models WHERE version = %s", [version])
        if name is None:
            raise _unknown(version)
        lock(connection, RESULT_OF[name])
        connection.execute("UPDATE models SET live = false WHERE name = %s AND live", [name])
        connection.execute("UPDATE models SET live = true WHERE version = %s", [version])
        backlog.add_all(connection, RESULT_OF[name])


def live_version(connection: Connection, name: str) -> str | None:
    query = "SELECT version FROM models WHERE name = %s AND live"
    version: str | None = value(connection, query, [name])
    return version


def artifact(connection: Connection, version: str) -> tuple[str, bytes, bytes]:
    """Its name, its spec and its weights."""
    query = "SELECT name, spec::text, weights FROM models WHERE version = %s"
    if (row := connection.execute(query, [version], binary=True).fetchone()) is None:
        raise _unknown(version)
    return row[0], row[1].encode(), row[2]


def _unknown(version: str) -> ModelError:
    return ModelError(f"there is no model {version!r}: `agristream models` lists them")


def versions(connection: Connection) -> list[Version]:
    query = """SELECT row_to_json(listed)::text FROM (
                   SELECT version, name, variant, live, trained_at, report
                   FROM models ORDER BY number
               ) AS listed"""
    return [msgspec.json.decode(row, type=Version) for row in column(connection, query)]
