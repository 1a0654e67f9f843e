"""What the live models' answers were worth: known outcomes of readings, and clicks on lists."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from store.database import IDS, Connection, as_json
from store.extents import Extent

CLICKS = 1_000_000  # the newest, that click-through is counted in
_DRIFT_CLICKS = 10_000


class Outcome(msgspec.Struct, gc=False):
    name: str
    id: str
    version: str
    loss: float
    hit: bool  # the first crop was right, or the interval held the height


class Losses(NamedTuple):
    rows: int
    mean: float
    deviation: float
    hit_rate: float


class Clicks(NamedTuple):
    """Of the users that a version served. `followed` are the clicks that came from its lists."""

    version: str
    users: int
    clicks: int
    followed: int
    squares: float  # the sum over users of (followed - clicks × the overall share)²


def add(connection: Connection, outcomes: Sequence[Outcome]) -> None:
    if outcomes:
        connection.execute(
            """INSERT INTO outcomes (name, id, version, loss, hit)
               SELECT * FROM json_to_recordset(%s::json)
                   AS new (name text, id text, version text, loss double precision, hit boolean)
               ON CONFLICT DO NOTHING""",
            [as_json(outcomes)],
        )


def remove(connection: Connection, name: str, ids: Collection[str]) -> None:
    if ids:
        query = f"DELETE FROM outcomes WHERE name = %s AND id = ANY({IDS})"
        connection.execute(query, [name, as_json(list(ids))])


def losses(connection: Connection, version: str, newest: int) -> Losses:
    query = """SELECT count(*), coalesce(avg(loss), 0), coalesce(stddev(loss), 0),
                      coalesce(avg(hit::int), 0)::float
               FROM (SELECT * FROM outcomes WHERE version = %s
                     ORDER BY number DESC LIMIT %s) AS newest"""
    return Losses._make(connection.execute(query, [version, newest]).fetchall()[0])


def clicks(
    connection: Connection, fallback: str, since: datetime, until: datetime | None = None
) -> list[Clicks]:
    """Each click goes to the version that served its user at its timestamp.

    One on another version's list, which a page still showed, says nothing of either.
    """
    rows = connection.execute(
        f"""WITH periods AS (
                SELECT array_agg(at ORDER BY number) AS starts,
                       array_agg(version ORDER BY number) AS versions,
                       array_agg(trial ORDER BY number) AS trials,
                       array_agg(share ORDER BY number) AS shares
                FROM switches WHERE name = 'recommender'),
            newest AS (
                SELECT user_id, timestamp, split_part(recommendation_id, ':', 1) AS source
                FROM clicks WHERE timestamp >= %(since)s
                    AND timestamp < coalesce(%(until)s, now() + interval '1 day')
                ORDER BY timestamp DESC LIMIT {CLICKS}),
            grouped AS (
                SELECT user_id, width_bucket(timestamp, starts) AS n, source, count(*) AS clicks
                FROM newest, periods GROUP BY 1, 2, 3),
            served AS (
                SELECT user_id, source, clicks,
                       CASE WHEN trials[n] IS NULL THEN coalesce(versions[n], %(fallback)s)
                            WHEN in_trial(user_id, trials[n], shares[n]) THEN trials[n]
                            ELSE versions[n] END AS version
                FROM grouped, periods),
            users AS (
                SELECT version, sum(clicks)::float AS x,
                       coalesce(sum(clicks) FILTER (WHERE source = version), 0)::float AS y
                FROM served
                WHERE (source <> version AND starts_with(source, 'recommender-')) IS NOT TRUE
                GROUP BY version, user_id)
            SELECT version, count(*), sum(x)::bigint, sum(y)::bigint,
                   greatest(0, sum(y * y) - 2 * sum(y) / sum(x) * sum(x * y)
                               + (sum(y) / sum(x)) ^ 2 * sum(x * x))
            FROM users GROUP BY 1 ORDER BY length(version), 1""",
        {"fallback": fallback, "since": since, "until": until},
    )
    return list(map(Clicks._make, rows.fetchall()))


def clicks_on_new_items(connection: Connection, learned: Extent) -> tuple[int, int]:
    """Of the newest clicks that were not learned: on items that came later, and on any item."""
    query = f"""SELECT count(*) FILTER (WHERE items.arrival > %s), count(*)
                FROM (SELECT item_id, arrival FROM clicks WHERE timestamp < now() + interval '1 day'
                      ORDER BY timestamp DESC LIMIT {_DRIFT_CLICKS}) AS newest
                JOIN items ON id = item_id WHERE newest.arrival > %s"""
    ((new, every),) = connection.execute(query, [learned.item_mark, learned.mark]).fetchall()
    return new, every
