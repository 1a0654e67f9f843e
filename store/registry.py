"""Every trained model, with the report of its training."""

from datetime import datetime

import msgspec

from schemas.errors import ModelError
from store import switches
from store.database import Connection, as_json, column, value
from store.extents import Extent


class Comparison(msgspec.Struct):
    """By how much a challenger's mean loss is lower than a rival's."""

    rival: str
    on: str  # `all`, `new` or `newest` of the held-out rows
    rows: int
    gain: float
    margin: float  # which a clear gain, or a clear loss, exceeds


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
    reason: str | None = None  # of the gate's refusal
    comparisons: list[Comparison] = []
    lead: float = 0.0  # the share of the trivial guess's loss that it surely avoids
    extent: Extent = Extent()
    configuration: dict[str, str | int | None] = {}  # its shape is in its spec


class Version(msgspec.Struct):
    version: str
    name: str
    variant: str
    live: bool
    pinned: bool
    trial_share: float | None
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


def delete(connection: Connection, version: str) -> None:
    connection.execute("DELETE FROM models WHERE version = %s", [version])


def live_version(connection: Connection, name: str) -> str | None:
    return switches.serving(connection, name).version


def artifact(connection: Connection, version: str) -> tuple[str, bytes, bytes]:
    """Its name, its spec and its weights."""
    query = "SELECT name, spec::text, weights FROM models WHERE version = %s"
    if (row := connection.execute(query, [version], binary=True).fetchone()) is None:
        raise _unknown(version)
    return row[0], row[1].encode(), row[2]


def _unknown(version: str) -> ModelError:
    return ModelError(f"there is no model {version!r}: `agristream models` lists them")


def find(connection: Connection, version: str) -> Version:
    if not (found := versions(connection, version)):
        raise _unknown(version)
    return found[0]


def live(connection: Connection, name: str) -> Version | None:
    version = live_version(connection, name)
    return find(connection, version) if version else None


def versions(connection: Connection, only: str | None = None) -> list[Version]:
    query = """SELECT row_to_json(listed)::text FROM (
                   SELECT models.version, name, variant, live IS TRUE AS live,
                          (live AND pinned) IS TRUE AS pinned, trained_at, report,
                          CASE WHEN trial = models.version THEN share END AS trial_share
                   FROM models LEFT JOIN LATERAL (
                       SELECT version = models.version AS live, pinned, trial, share FROM switches
                       WHERE name = models.name ORDER BY number DESC LIMIT 1) AS serving ON true
                   WHERE models.version = coalesce(%s, models.version) ORDER BY number
               ) AS listed"""
    return [msgspec.json.decode(row, type=Version) for row in column(connection, query, [only])]
