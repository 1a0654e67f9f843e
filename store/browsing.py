"""What is stored, a page at a time. Nothing here locks a row, so no writer holds it up."""

from collections.abc import Collection, Mapping
from datetime import datetime

import msgspec

from schemas.bodies import ActiveUser, OpenLetter, Plot, Review, Rows, TitledClick
from schemas.events import Item
from schemas.results import Recommendation
from store import records
from store.database import IDS, Connection, as_json, column, value
from store.results import Result

_RECENT_CLICKS = 10_000
_PAYLOAD_CHARACTERS = 8_000  # of base64, so a multiple of 4
_EXACT_ROWS = 200_000
_COUNTED = ("clicks", "users", "items", "questions", "answers", "pairs", "readings")


def _page[T](connection: Connection, kind: type[T], query: str, k: int, **given: object) -> Rows[T]:
    """The query is ordered, and its column `place` is the `page` that goes on after that row."""
    found = connection.execute(
        f"SELECT place::text, to_json(listed)::text FROM ({query} LIMIT %(k)s + 1) AS listed",
        {"k": k, **given},
    ).fetchall()
    rows = [msgspec.json.decode(row, type=kind) for _, row in found[:k]]
    return Rows(rows, found[k - 1][0] if found[k:] else None)


def applied(connection: Connection, offsets: Mapping[tuple[str, int], int]) -> bool:
    """Whether the workers have passed each of these partitions' offsets."""
    rows = connection.execute("SELECT topic, partition, next_offset FROM offsets").fetchall()
    reached = {(topic, partition): offset for topic, partition, offset in rows}
    return all(reached.get(partition, 0) > offset for partition, offset in offsets.items())


def last_active(connection: Connection, user_id: str) -> datetime | None:
    query = """SELECT greatest(
                   (SELECT max(timestamp) FROM clicks WHERE user_id = %(user)s),
                   (SELECT max((event ->> 'timestamp')::timestamptz) FROM questions
                    WHERE event ->> 'user_id' = %(user)s),
                   (SELECT max(timestamp) FROM dead_letters
                    WHERE user_hashes @> ARRAY[user_hash(%(user)s)]))"""
    latest: datetime | None = value(connection, query, {"user": user_id})
    return latest


def result[T](connection: Connection, name: Result, key: str, kind: type[T]) -> T | None:
    body = value(connection, f"SELECT body::text FROM {name} WHERE id = %s", [key])
    return None if body is None else msgspec.json.decode(body, type=kind)


def current_list(connection: Connection, user_id: str) -> Recommendation | None:
    """If it comes from the user's present sequence, the present catalogue and their live model."""
    body = value(
        connection,
        """SELECT body::text FROM recommendations JOIN users ON user_id = id
           WHERE id = %s AND basis = ARRAY[revision, (SELECT max(revision) FROM items)]
           AND body ->> 'model_version' = (
               SELECT CASE WHEN in_trial(id, trial, share) THEN trial ELSE version END
               FROM switches WHERE name = 'recommender' ORDER BY number DESC LIMIT 1)""",
        [user_id],
    )
    return None if body is None else msgspec.json.decode(body, type=Recommendation)


def items(connection: Connection, ids: Collection[str]) -> dict[str, Item]:
    query = f"SELECT event::text FROM items WHERE id = ANY({IDS})"
    found = map(records.items.decode, column(connection, query, [as_json(list(ids))]))
    return {item.item_id: item for item in found}


def answers(connection: Connection, question_ids: Collection[str]) -> dict[str, str]:
    """Of each question, if it was given to the wording that the question has now."""
    query = f"""SELECT id, event ->> 'text' FROM answers JOIN asked USING (id, wording)
                WHERE id = ANY({IDS})"""
    return dict(connection.execute(query, [as_json(list(question_ids))]).fetchall())


def active_users(connection: Connection, k: int) -> list[ActiveUser]:
    query = f"""SELECT user_id, max(timestamp) FROM (
                    SELECT * FROM clicks ORDER BY timestamp DESC LIMIT {_RECENT_CLICKS}) AS newest
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT %s"""
    return [ActiveUser(*row) for row in connection.execute(query, [k]).fetchall()]


def clicks(connection: Connection, user_id: str, k: int, page: str | None) -> Rows[TitledClick]:
    query = """SELECT arrival AS place, item_id, timestamp, recommendation_id,
                      (SELECT event ->> 'title' FROM items WHERE id = item_id) AS title
               FROM clicks WHERE user_id = %(user)s
               AND (%(page)s::bigint IS NULL OR (timestamp, arrival) < (
                   SELECT timestamp, arrival FROM clicks
                   WHERE user_id = %(user)s AND arrival = %(page)s::bigint))
               ORDER BY timestamp DESC, arrival DESC"""
    return _page(connection, TitledClick, query, k, user=user_id, page=page)


def reviews(connection: Connection, k: int, page: str | None) -> Rows[Review]:
    """OFFSET 0 keeps the walk in the order of the index, so that it ends with the page."""
    query = """SELECT revision AS place, id AS question_id, event ->> 'text' AS text, candidates
               FROM questions, LATERAL (
                   SELECT json_agg(candidate) AS candidates FROM (
                       SELECT body, wording FROM matches JOIN asked USING (id)
                       WHERE id = questions.id AND body ->> 'verdict' = 'similar' OFFSET 0
                   ) AS match, json_array_elements(body -> 'candidates') AS candidate
                   WHERE candidate ->> 'verdict' = 'similar' AND NOT EXISTS (
                       SELECT FROM labels WHERE wording = match.wording AND other = (
                           SELECT wording FROM asked WHERE id = candidate ->> 'question_id'))
               ) AS open
               WHERE candidates IS NOT NULL
               AND (%(page)s::bigint IS NULL OR revision < %(page)s::bigint)
               ORDER BY revision DESC"""
    return _page(connection, Review, query, k, page=page)


def plots(connection: Connection, k: int, page: str | None) -> Rows[Plot]:
    query = """SELECT plot_id AS place, plot_id, count(*) AS measured_trees FROM (
                   SELECT (event ->> 'plot_id') COLLATE "C" AS plot_id FROM readings
                   WHERE event ? 'dbh_cm' AND event ? 'height_m'
                   AND event ->> 'plot_id' IS NOT NULL) AS trees
               WHERE plot_id > %(page)s GROUP BY plot_id ORDER BY plot_id"""
    return _page(connection, Plot, query, k, page=page or "")


def dead_letters(connection: Connection, k: int, page: str | None) -> Rows[OpenLetter]:
    query = f"""SELECT arrival AS place, id, stored_at, body -> 'reason' AS reason,
                    body -> 'origin' AS origin,
                    left(body ->> 'payload_base64', {_PAYLOAD_CHARACTERS}) AS payload_base64,
                    length(body ->> 'payload_base64') > {_PAYLOAD_CHARACTERS} AS truncated
                FROM dead_letters WHERE body IS NOT NULL
                AND (%(page)s::bigint IS NULL OR arrival < %(page)s::bigint)
                ORDER BY arrival DESC"""
    return _page(connection, OpenLetter, query, k, page=page)


def open_letters(connection: Connection) -> int:
    return int(value(connection, "SELECT count(*) FROM dead_letters WHERE body IS NOT NULL"))


def totals(connection: Connection) -> dict[str, int]:
    """A large table's is the server's estimate, which spares a scan."""
    counts = (
        f"""(SELECT CASE WHEN reltuples > {_EXACT_ROWS} THEN reltuples::bigint
                    ELSE (SELECT count(*) FROM {table}) END
             FROM pg_class WHERE oid = '{table}'::regclass)"""
        for table in _COUNTED
    )
    return dict(zip(_COUNTED, value(connection, f"SELECT ARRAY[{', '.join(counts)}]"), strict=True))
