"""A plot's trees: those whose heights adjust it, and the scores that then fall due."""

from collections.abc import Collection

from store import backlog
from store.database import IDS, Connection, as_json, column, lock
from store.records import StoredReading, readings

MOST = 500  # measured trees that count for one plot

_TREE_OF_PLOT = """event ? 'dbh_cm' AND event ->> 'plot_id' IS NOT NULL
                   AND (event ->> 'plot_id') COLLATE "C" = plot"""


def measured(connection: Connection, plot_ids: Collection[str]) -> list[StoredReading]:
    """The latest of each plot. A hash settles ties, since ids may run in the order of size."""
    if not plot_ids:
        return []
    query = f"""SELECT event::text FROM unnest({IDS}) AS plot, LATERAL (
                    SELECT event FROM readings WHERE {_TREE_OF_PLOT} AND event ? 'height_m'
                    ORDER BY (event ->> 'timestamp') COLLATE "C" DESC NULLS LAST,
                             hashtextextended(id, 0)
                    LIMIT {MOST}) AS latest"""
    return list(map(readings.decode, column(connection, query, [as_json(sorted(plot_ids))])))


def mark_changed(connection: Connection, plot_ids: Collection[str]) -> None:
    """The plots wait, not their trees, so that many changes to one cost one rescoring.

    One that has all the measured trees that count waits a minute: it is large, and moves little.
    """
    query = f"""SELECT plot FROM unnest({IDS}) AS plot, LATERAL (
                    SELECT FROM readings WHERE {_TREE_OF_PLOT} AND event ? 'height_m'
                    OFFSET {MOST} LIMIT 1) AS beyond"""
    if full := column(connection, query, [as_json(sorted(plot_ids))]):
        backlog.put_off(connection, "plots", full)
    backlog.add(connection, "plots", sorted({*plot_ids} - {*full}))


def queue_trees(connection: Connection, up_to: int | None = None) -> int:
    """Make the scores of some changed plots due, and say how many plots those were.

    The lock waits for writers of scores, so a tree that was scored without the change is found.
    """
    if plot_ids := backlog.take(connection, "plots", up_to):
        lock(connection, "scores")
        backlog.remove(connection, "plots", plot_ids)
        query = f"""SELECT id FROM unnest({IDS}) AS plot, LATERAL (
                        SELECT id FROM readings WHERE {_TREE_OF_PLOT} OFFSET 0) AS trees"""
        backlog.add(connection, "scores", column(connection, query, [as_json(plot_ids)]))
    return len(plot_ids)
