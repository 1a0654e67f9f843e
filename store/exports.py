"""What is stored, as lines of JSON."""

from collections.abc import Generator

from store.database import Connection, stream

_QUERIES = {
    "clicks": """SELECT json_strip_nulls(json_build_object(
                     'type', 'click', 'event_id', event_id, 'user_id', user_id, 'item_id', item_id,
                     'timestamp', timestamp, 'recommendation_id', recommendation_id))::text
                 FROM clicks ORDER BY arrival""",
    "sequences": """SELECT row_to_json(sequence)::text
                    FROM (SELECT user_id, item_ids FROM users ORDER BY user_id) AS sequence""",
    "recommendations": "SELECT body::text FROM recommendations ORDER BY id",
    "matches": "SELECT body::text FROM matches JOIN questions USING (id) ORDER BY arrival",
    "scores": "SELECT body::text FROM scores JOIN readings USING (id) ORDER BY arrival",
    "dead-letters": "SELECT body::text FROM dead_letters WHERE body IS NOT NULL ORDER BY arrival",
}


def lines(connection: Connection, name: str) -> Generator[str]:
    for (line,) in stream(connection, _QUERIES[name]):
        yield line
