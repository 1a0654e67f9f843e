"""The Faust agents, one for each event topic and feed."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from schemas.topics import EVENT_TOPICS, topic_of
from store import offsets
from store.database import Connection, transact
from store.schema import incarnation
from streams import eventlog
from streams.driver import App, Fetched
from streams.lane import Lane
from streams.pipeline import Fetch, Pipeline


def add_agent(
    app: App, topic: str, pipeline: Pipeline, lane: Lane, applied: Callable[[], None]
) -> None:
    name, *others = app.kafka.sources[topic]
    busy = False

    def apply(fetched: Fetched, connection: Connection) -> bool:
        entries = list(eventlog.entries(app.kafka, topic, fetched.records))
        fetch = Fetch(*fetched.partition, fetched.start, fetched.end, entries)
        if others:
            return transact(connection, partial(_apply_mixed, connection, pipeline, name, fetch))
        return pipeline.apply_fetch(connection, name, fetch)

    @app.agent(app.topic(topic, acks=False), name=topic)
    async def agent(fetches: Any) -> None:
        nonlocal busy
        app.waiting[topic] = lambda: int(fetches.channel.queue.qsize()) + busy
        async for fetched in fetches:
            busy = True
            if not await asyncio.to_thread(lane.insist, partial(apply, fetched)):
                app.fetch_again(fetched.partition)
            busy = False
            applied()


def _apply_mixed(connection: Connection, pipeline: Pipeline, name: str, fetch: Fetch) -> bool:
    """A feed's events for several handlers, in the one transaction that moves its offset."""
    incarnation(connection)
    stored = offsets.claim(connection, fetch.topic, fetch.partition) or 0
    if not pipeline.apply_fetch(connection, name, fetch._replace(entries=[])):
        return False
    fresh = [each for each in fetch.entries if (each.origin.offset or 0) >= stored]
    order = list(EVENT_TOPICS)  # the same in every worker, so that their locks do not cross
    pipeline.replay(connection, sorted(fresh, key=lambda each: order.index(topic_of(each.event))))
    return True
