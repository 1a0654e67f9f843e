"""What the routes work with: PostgreSQL, Kafka, and the models in memory."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from agristream.api import lists
from agristream.api.batches import Batches
from agristream.api.dependency import Dependency, Desk
from agristream.api.scoring import Judges
from agristream.api.stages import Queries, Stage
from agristream.services import running_broker, running_database_url
from agristream.settings import Settings
from schemas.decoding import Entry
from schemas.errors import ServiceError
from schemas.requests import ListRequest
from schemas.results import Page
from store import browsing
from store.database import Connection, DatabaseError
from store.pool import Pool
from store.schema import REVISIONS, schema_revision
from streams import eventlog
from streams.broker import Broker, Partition
from streams.sender import Sender
from streams.standby import Serves, standby

_LOCK_SECONDS = 2
_SWITCH_LOCK_SECONDS = 30  # a switch of models waits for the workers' batches
_DELIVERY_SECONDS = 5
APPLY_SECONDS = 5

log = logging.getLogger(__name__)


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._sender: Sender | None = None
        self._url: str | None = None  # once the database has been reached
        url, device = partial(running_database_url, settings), settings.device
        pool = self._pool = Pool(url, _LOCK_SECONDS)
        self._patient_pool = Pool(url, _SWITCH_LOCK_SECONDS)
        database = self.database = Dependency("PostgreSQL", self._probe_database, self._cut, 0.5)
        self.kafka = Dependency("Kafka", self._probe_kafka, self._drop_sender, 1)
        self.dependencies = database, self.kafka

        self.sending = Desk(self.kafka, 16)
        self.read = Queries(Desk(database, 3), pool)
        self.survey = Queries(Desk(database, 2, queue=50), pool)  # scans, and waits for Kafka
        self.switch = Queries(Desk(database, 1, queue=10), self._patient_pool)
        self._lists = Stage(database, pool, partial(lists.Lists, device))
        self._batches = Batches[ListRequest, Page](
            lambda batch: self._lists(lambda made, db: made.answer_all(db, batch))
        )
        self.questions = Stage(database, pool, partial(Judges, device))
        self.scores = Stage(database, pool, partial(Judges, device))
        self.bulk_scores = Stage(database, pool, partial(Judges, device), queue=32)
        self.warm = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(each.watch()) for each in self.dependencies]
        tasks.append(asyncio.create_task(self._keep_models_loaded()))
        try:
            for each in self.dependencies:
                await each.probed.wait()
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _keep_models_loaded(self) -> None:
        while self._url is None or self.database.problem:
            await asyncio.sleep(0.1)
        with standby(self._url, self._servers):
            for warming in (
                partial(self._lists, lists.Lists.warm_up),
                partial(self.scores, Judges.warm_up_readings),
                partial(self.questions, Judges.warm_up_questions),
            ):
                try:
                    await warming()
                except Exception as error:  # the other models can serve all the same
                    log.warning("the API will load a model at its first use: %s", error)
            self.warm = True
            await asyncio.Future()

    def _servers(self, _: Connection) -> list[Serves]:
        judges = self.questions, self.scores, self.bulk_scores
        return [*self._lists.made(), *(each for stage in judges for each in stage.made())]

    async def list_for(self, asked: ListRequest) -> Page:
        if lists.may_be_stored(asked) and (page := await self.read(partial(lists.stored, asked))):
            return page
        return await self._batches(asked)

    def broker(self) -> Broker:
        if self.kafka.problem:
            raise ServiceError(f"Kafka: {self.kafka.problem}")
        return running_broker(self.settings)

    def send(self, entries: list[Entry]) -> dict[Partition, int]:
        """On a thread of `sending`. They all share one producer, whose batches merge them."""
        if (sender := self._sender) is None:
            raise self.kafka.unavailable()
        return sender.deliver(map(eventlog.as_message, entries))

    async def applied(self, sent: dict[Partition, int]) -> bool:
        """Wait a while for the workers to pass these offsets. Kafka has the events either way."""
        start = time.monotonic()
        with suppress(ServiceError, DatabaseError):
            while (waited := time.monotonic() - start) < APPLY_SECONDS:
                await asyncio.sleep(min(0.005 + waited / 4, 0.2))
                if await self.read(partial(browsing.applied, offsets=sent)):
                    return True
        return False

    def _probe_database(self) -> None:
        with self._pool.connection() as connection:
            if (schema_revision(connection) or "") < REVISIONS[-1]:  # which a restore blocks
                raise ServiceError("its tables are yet to be made or migrated")
        self._url = self._url or running_database_url(self.settings)

    def _cut(self) -> None:
        self._pool.cut()
        self._patient_pool.cut()

    def _probe_kafka(self) -> None:
        if sender := self._sender:
            return sender.ping()
        broker = running_broker(self.settings)
        if broker.missing_topics():
            broker.create_topics()
        self._sender = Sender(broker, _DELIVERY_SECONDS)
        return None

    def _drop_sender(self) -> None:
        sender, self._sender = self._sender, None
        if sender:
            sender.close()
