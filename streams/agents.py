"""The Faust agents, one for each event topic and feed."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from faust.types import TP

from store.database import Connection
from streams import eventlog, metrics
from streams.driver import App, Fetched
from streams.lane import Lane
from streams.pipeline import Fetch, Pipeline

_QUESTIONS = 200  # in one transaction: about a second's work, under a lock that all writers need


class Agent:
    """Batches that share no partition are applied side by side, each in a lane of its own."""

    def __init__(
        self,
        app: App,
        topic: str,
        pipeline: Pipeline,
        lanes: Sequence[Lane],
        applied: Callable[[Sequence[str]], None],
    ) -> None:
        self._app, self._topic, self._pipeline = app, topic, pipeline
        self._lanes, self._applied, self._names = lanes, applied, app.kafka.sources[topic]
        self._in_hand = 0
        metrics.count_events(topic)

        @app.agent(app.topic(topic, acks=False), name=topic)
        async def agent(batches: Any) -> None:
            app.waiting[topic] = lambda: int(batches.channel.queue.qsize()) + self._in_hand
            await self._share_out(batches)

    async def _share_out(self, batches: Any) -> None:
        taken: dict[Lane, set[TP]] = {}
        freed, self._in_hand = asyncio.Event(), 0

        async def work(lane: Lane, batch: list[Fetched]) -> None:
            await self._apply(lane, batch)
            if not self._app.is_behind(self._topic):
                await asyncio.sleep(lane.rest)
            del taken[lane]
            self._in_hand -= 1
            freed.set()

        async with asyncio.TaskGroup() as tasks:
            async for batch in batches:
                self._in_hand += 1
                ours = {each.partition for each in batch}
                while len(taken) == len(self._lanes) or any(ours & t for t in taken.values()):
                    freed.clear()
                    await freed.wait()
                taken[lane := next(each for each in self._lanes if each not in taken)] = ours
                tasks.create_task(work(lane, batch))

    async def _apply(self, lane: Lane, batch: list[Fetched]) -> None:
        for part in _parts(batch, _QUESTIONS) if "questions" in self._names else [batch]:
            missed = await asyncio.to_thread(lane.insist, partial(self._commit, part))
            for number in missed or ():
                self._app.fetch_again(TP(self._topic, number))
            self._applied(self._names)

    def _commit(self, batch: list[Fetched], connection: Connection) -> list[int]:
        with metrics.BATCH_SECONDS.labels(self._topic).time():
            name = None if self._names[1:] else self._names[0]
            return self._pipeline.apply_fetches(connection, name, list(map(self._read, batch)))

    def _read(self, fetched: Fetched) -> Fetch:
        at, start, end, records = fetched
        entries = list(eventlog.entries(self._app.kafka, self._topic, records))
        sent = records[0].timestamp / 1000 if records else 0
        return Fetch(*at, start, end, entries, len(records) - len(entries), sent)


def _parts(batch: list[Fetched], size: int) -> list[list[Fetched]]:
    return [
        [Fetched(at, first, last, records[n * size : (n + 1) * size])]
        for at, start, end, records in batch
        for n, (first, last) in enumerate(
            pairwise([start, *(record.offset for record in records[size::size]), end])
        )
    ]
