"""The click log, users' sequences, and erasures."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby

import msgspec

from schemas.events import Click
from store.database import IDS, Connection, as_json, column, stream, value

Visit = tuple[str, int]  # an item, and the microsecond at which it was clicked

_MICROSECOND = "(extract(epoch FROM timestamp) * 1000000)::bigint"
_TRENDING_CLICKS = 100_000
_HALF_LIFE = 7 * 86_400  # seconds


class User(msgspec.Struct, gc=False):
    user_id: str
    revision: int = 0
    item_ids: list[str] = []
    recent: dict[str, int] = {}


_users = msgspec.json.Decoder(list[User])


def lock_users(connection: Connection, user_ids: Collection[str]) -> None:
    """In sorted order, making the rows that are missing. DO UPDATE locks even what it skips."""
    connection.execute(
        f"""INSERT INTO users (user_id) SELECT unnest({IDS})
            ON CONFLICT (user_id) DO UPDATE SET revision = 0 WHERE false""",
        [as_json(sorted(user_ids))],
    )


def users(connection: Connection, user_ids: Collection[str]) -> dict[str, User]:
    found = value(
        connection,
        f"SELECT coalesce(json_agg(users), '[]')::text FROM users WHERE user_id = ANY({IDS})",
        [as_json(list(user_ids))],
    )
    return {user.user_id: user for user in _users.decode(found)}


def save_users(connection: Connection, changed: Sequence[User]) -> None:
    connection.execute(
        """INSERT INTO users
           SELECT user_id, nextval('revisions'), item_ids, recent
           FROM json_to_recordset(%s::json) AS new (user_id text, item_ids json, recent json)
           ON CONFLICT (user_id) DO UPDATE
           SET revision = excluded.revision, item_ids = excluded.item_ids,
               recent = excluded.recent""",
        [as_json(changed)],
    )


def delete_users(connection: Connection, user_ids: Sequence[str]) -> None:
    connection.execute(f"DELETE FROM users WHERE user_id = ANY({IDS})", [as_json(user_ids)])


def keep_users(connection: Connection, user_ids: Collection[str]) -> set[str]:
    """Those that exist. Until commit they cannot be deleted, though they may still click."""
    query = f"SELECT user_id FROM users WHERE user_id = ANY({IDS}) ORDER BY 1 FOR KEY SHARE"
    return set(column(connection, query, [as_json(list(user_ids))]))


def insert(connection: Connection, clicks: Sequence[Click]) -> set[str]:
    """Store clicks, which must have ids, in this order. Returns the ids of those that were new."""
    stored = value(
        connection,
        """WITH stored AS (
               INSERT INTO clicks (timestamp, event_id, user_id, item_id, recommendation_id)
               SELECT * FROM json_to_recordset(%s::json) AS new (timestamp timestamptz,
                   event_id text, user_id text, item_id text, recommendation_id text)
               ON CONFLICT DO NOTHING RETURNING event_id)
           SELECT coalesce(json_agg(event_id), '[]')::text FROM stored""",
        [as_json(clicks)],
    )
    return msgspec.json.decode(stored, type=set[str])


def latest_visits(
    connection: Connection, user_ids: Collection[str], limit: int
) -> dict[str, list[Visit]]:
    """Each user's last `limit` clicks, oldest first."""
    rows = connection.execute(
        f"""SELECT wanted, item_id, {_MICROSECOND} FROM unnest({IDS}) AS wanted, LATERAL (
                SELECT * FROM clicks WHERE user_id = wanted
                ORDER BY timestamp DESC, arrival DESC LIMIT %s) AS latest
            ORDER BY timestamp, arrival""",
        [as_json(list(user_ids)), limit],
    )
    visits: dict[str, list[Visit]] = {user_id: [] for user_id in user_ids}
    for user_id, item_id, microsecond in rows.fetchall():
        visits[user_id].append((item_id, microsecond))
    return visits


def all_visits(connection: Connection) -> Iterator[tuple[str, list[Visit], list[int]]]:
    """Each user, their clicks, and the clicks' numbers of arrival."""
    query = f"""SELECT user_id, item_id, {_MICROSECOND}, arrival FROM clicks
                ORDER BY 1, timestamp, arrival"""
    for user_id, group in groupby(stream(connection, query), lambda row: row[0]):
        rows = list(group)
        yield user_id, [row[1:3] for row in rows], [row[3] for row in rows]


def seen_items(connection: Connection, user_ids: Collection[str]) -> dict[str, set[str]]:
    rows = connection.execute(
        f"""SELECT user_id, array_agg(DISTINCT item_id::text) FROM clicks
            WHERE user_id = ANY({IDS}) GROUP BY 1""",
        [as_json(list(user_ids))],
    )
    return {user_id: set(item_ids) for user_id, item_ids in rows}


def interest(connection: Connection) -> dict[str, float]:
    """Each item's viewers among the newest clicks, each counting half per week of age."""
    rows = connection.execute(
        f"""WITH newest AS (
                SELECT user_id, item_id, date_part('epoch', timestamp) AS second FROM clicks
                WHERE timestamp < now() + interval '1 day' ORDER BY timestamp DESC LIMIT %s),
            viewers AS (SELECT item_id, max(second) AS second FROM newest GROUP BY item_id, user_id)
            SELECT item_id, sum(power(0.5, least(((SELECT max(second) FROM newest) - second)
                                                 / {_HALF_LIFE}, 500)))
            FROM viewers GROUP BY 1""",
        [_TRENDING_CLICKS],
    )
    # Rounded, or the order of adding would decide between equals.
    return {item_id: float(f"{weight:.9g}") for item_id, weight in rows.fetchall()}


def erase(connection: Connection, until: Mapping[str, datetime]) -> None:
    """Delete each user's clicks up to their time, and leave a tombstone that names no one."""
    connection.execute(
        """WITH asked AS (SELECT key, value::timestamptz AS until FROM json_each_text(%s::json)),
           gone AS (DELETE FROM clicks USING asked WHERE user_id = key AND timestamp <= until)
           INSERT INTO erasures SELECT user_hash(key), until FROM asked
           ON CONFLICT (user_hash) DO UPDATE
           SET until = greatest(erasures.until, excluded.until)""",
        [as_json(until)],
    )


def erased_until(connection: Connection, user_ids: Collection[str]) -> dict[str, datetime]:
    rows = connection.execute(
        f"""SELECT wanted, until FROM unnest({IDS}) AS wanted
            JOIN erasures ON user_hash = user_hash(wanted)""",
        [as_json(list(user_ids))],
    )
    return dict(rows.fetchall())


def erased_but_present(connection: Connection) -> dict[str, datetime]:
    """Users with clicks or questions that their erasure covers, as a restored backup may have."""
    rows = connection.execute(
        """SELECT user_id, until FROM users JOIN erasures ON user_hash = user_hash(user_id)
           WHERE EXISTS (SELECT FROM clicks WHERE user_id = users.user_id AND timestamp <= until)
           UNION SELECT event ->> 'user_id', until
           FROM questions JOIN erasures ON user_hash = user_hash(event ->> 'user_id')"""
    )
    return dict(rows.fetchall())


def users_before(connection: Connection, moment: datetime) -> list[str]:
    return column(connection, "SELECT DISTINCT user_id FROM clicks WHERE timestamp < %s", [moment])


def delete_before(connection: Connection, user_ids: Collection[str], moment: datetime) -> None:
    connection.execute(
        f"DELETE FROM clicks WHERE user_id = ANY({IDS}) AND timestamp < %s",
        [as_json(list(user_ids)), moment],
    )
