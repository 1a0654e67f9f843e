"""The Faust agents, one for each event topic and feed."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

from store.database import Connection
from streams import eventlog, metrics
from streams.driver import App, Fetched
from streams.lane import Lane
from streams.pipeline import Fetch, Pipeline

_QUESTIONS = 200  # in one transaction: about a second's work, under a lock that all writers need


def add_agent(
    app: App, topic: str, pipeline: Pipeline, lane: Lane, applied: Callable[[], None]
) -> None:
    names = app.kafka.sources[topic]
    name, busy = None if names[1:] else names[0], False
    metrics.count_events(topic)

    @metrics.BATCH_SECONDS.labels(topic).time()
    def apply(fetched: Fetched, connection: Connection) -> bool:
        at, start, end, records = fetched
        entries = list(eventlog.entries(app.kafka, topic, records))
        sent = records[0].timestamp / 1000 if records else 0
        fetch = Fetch(*at, start, end, entries, len(records) - len(entries), sent)
        return pipeline.apply_fetch(connection, name, fetch)

    @app.agent(app.topic(topic, acks=False), name=topic)
    async def agent(fetches: Any) -> None:
        nonlocal busy
        app.waiting[topic] = lambda: int(fetches.channel.queue.qsize()) + busy
        async for fetched in fetches:
            busy = True
            for part in _parts(fetched, _QUESTIONS) if "questions" in names else [fetched]:
                if not await asyncio.to_thread(lane.insist, partial(apply, part)):
                    app.fetch_again(fetched.partition)
                    break
                applied()
            busy = False


def _parts(fetched: Fetched, size: int) -> list[Fetched]:
    at, start, end, records = fetched
    edges = [start, *(record.offset for record in records[size::size]), end]
    return [
        Fetched(at, first, last, records[n * size : (n + 1) * size])
        for n, (first, last) in enumerate(pairwise(edges))
    ]
