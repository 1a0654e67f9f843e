"""Faust as its guide teaches: a Record, a Table, and a write for each event."""

import json
import sys
from typing import Any

import faust
import psycopg

from benchmarks.peers import click_tables
from benchmarks.peers.site_settings import KAFKA, PREFIX, URL

_WRITE = """WITH logged AS (INSERT INTO clicks VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING)
            INSERT INTO sequences VALUES (%s, %s)
            ON CONFLICT (user_id) DO UPDATE SET item_ids = excluded.item_ids"""


class Click(faust.Record):
    event_id: str
    user_id: str
    item_id: str
    timestamp: str


app = faust.App(f"{PREFIX}peer", broker=f"kafka://{KAFKA}", web_enabled=False, topic_partitions=8)
table = app.Table("visits", default=list)


async def store(clicks: Any) -> None:
    connection = await psycopg.AsyncConnection.connect(URL, autocommit=True)
    async for click in clicks:
        user, item = click.user_id, click.item_id
        visits = table[user] = click_tables.extended(table[user], click.event_id, item)
        items = json.dumps([item_id for _, item_id in visits])
        await connection.execute(_WRITE, [click.event_id, user, item, click.timestamp, user, items])


click_tables.create()
app.agent(app.topic(PREFIX + "clicks", key_type=str, key_serializer="raw", value_type=Click))(store)
sys.argv[1:] = ["worker"]
app.main()
