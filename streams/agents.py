"""The Faust agents, one for each event topic."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from store.database import Connection
from streams.driver import App, Fetched
from streams.lane import Lane
from streams.pipeline import Fetch, Pipeline


def add_agent(
    app: App, name: str, pipeline: Pipeline, lane: Lane, applied: Callable[[], None]
) -> None:
    topic = app.kafka.topic(name)
    busy = False

    def apply(fetched: Fetched, connection: Connection) -> bool:
        entries = [app.kafka.entry(record) for record in fetched.records]
        fetch = Fetch(*fetched.partition, fetched.start, fetched.end, entries)
        return pipeline.apply_fetch(connection, name, fetch)

    @app.agent(app.topic(topic, acks=False), name=name)
    async def agent(fetches: Any) -> None:
        nonlocal busy
        app.waiting[topic] = lambda: int(fetches.channel.queue.qsize()) + busy
        async for fetched in fetches:
            busy = True
            if not await asyncio.to_thread(lane.insist, partial(apply, fetched)):
                app.fetch_again(fetched.partition)
            busy = False
            applied()
