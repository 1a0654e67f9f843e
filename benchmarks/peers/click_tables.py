"""What the peers keep of clicks: the log, which can be read by user, and the sequences."""

import psycopg

from benchmarks.peers.site_settings import URL


def create() -> None:
    with psycopg.connect(URL) as connection:
        connection.execute(
            """CREATE TABLE clicks (event_id text COLLATE "C" PRIMARY KEY, user_id text COLLATE "C",
                                    item_id text, timestamp timestamptz);
               CREATE INDEX ON clicks (user_id, timestamp);
               CREATE TABLE sequences (user_id text COLLATE "C" PRIMARY KEY, item_ids json)"""
        )


def extended(visits: list[list[str]], event_id: str, item_id: str) -> list[list[str]]:
    """The last 50, each event once."""
    if any(event_id == seen for seen, _ in visits):
        return visits
    return [*visits[-49:], [event_id, item_id]]
