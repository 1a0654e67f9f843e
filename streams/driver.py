"""Faust's Kafka driver, changed to hand over whole fetches and to resume where PostgreSQL says.

Left as it is, Faust spends most of its time on each event's own bookkeeping, and acknowledges an
event even if its agent raised. Here nothing is acknowledged: a fetch counts once its transaction
has moved the offset in PostgreSQL, and whatever is dropped before that is fetched again.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage

from streams.broker import Broker, Partition, Record

_FETCH_RECORDS = 5_000
_IN_MEMORY = 3  # batches of a topic that is behind
_AUDIT_SECONDS = 5
_GOODBYE_SECONDS = 2
_SESSION_SECONDS = 6  # after a worker dies, its partitions wait this long

log = logging.getLogger(__name__)
_faust_log = logging.getLogger("faust.driver")  # or Faust would speak in this module's name


class Fetched(NamedTuple):
    """All that a partition holds from `start` up to `end`."""

    partition: TP
    start: int
    end: int
    records: list[Record]


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False  # results leave through the outbox


class App(faust.App):
    """`resume_points` may block, and returns None while it cannot tell."""

    BootStrategy = _ConsumeOnly

    def __init__(
        self,
        broker: Broker,
        member: str,
        resume_points: Callable[[], Mapping[Partition, int] | None],
    ) -> None:
        super().__init__(
            broker.group,
            broker="kafka://",  # `_Thread` makes the client, from `self.kafka`
            Schema=_PassThrough,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0,
        )
        self.kafka, self.member, self.resume_points = broker, member, resume_points
        self.handed: dict[TP, int] = {}  # how far each partition has been passed to its agent
        self.waiting: dict[str, Callable[[], int]] = {}  # by topic: batches not yet applied
        self.left: dict[TP, int] = {}  # in Kafka, when each partition was last fetched

    def is_behind(self, topic: str) -> bool:
        left = self.left.copy()  # for any thread may ask
        return sum(count for at, count in left.items() if at.topic == topic) >= _FETCH_RECORDS

    def fetch_again(self, partition: TP) -> None:
        self.handed.pop(partition, None)

    def _create_directories(self) -> None:
        """There are no tables, so nothing is kept on disk."""

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)


class _PassThrough(faust.Schema):  # type: ignore[type-arg]
    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


class _Thread(stock.AIOKafkaConsumerThread):
    app: App
    logger = _faust_log
    _audit_due = 0.0
    _served: Mapping[str, set[TP]] = {}  # by each topic's last fetch

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **self.app.kafka.options | {"client_id": self.app.member},
            group_id=self.app.kafka.group,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            session_timeout_ms=_SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1_000,
            fetch_max_wait_ms=500,
            metadata_max_age_ms=30_000,
        )

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await super().on_partitions_revoked(revoked)
        self.app.handed.clear()
        self.app.left.clear()

    async def on_thread_stop(self) -> None:
        """With no broker to say goodbye to, aiokafka hangs or raises its tasks' cancellation."""
        with suppress(TimeoutError, asyncio.CancelledError, KafkaError):
            await asyncio.wait_for(super().on_thread_stop(), _GOODBYE_SECONDS)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's own check looks for acknowledgements, of which there are none."""

    async def _fetch_records(
        self,
        consumer: AIOKafkaConsumer,
        active_partitions: set[TP],
        timeout: float | None = None,
        max_records: int | None = None,
    ) -> Any:
        try:
            active = set(active_partitions)
            if active - self.app.handed.keys() or time.monotonic() > self._audit_due:
                await self._audit(consumer, active)
            return await self._fetch(consumer, active)
        except NoOffsetForPartitionError, OffsetOutOfRangeError:
            pass  # the audit seeks again, or finds that the log has been cut
        except KafkaError as error:
            log.warning("fetching again after %r", error)
        self.app.handed.clear()
        await asyncio.sleep(0.2)
        return {}

    async def _audit(self, consumer: AIOKafkaConsumer, active: set[TP]) -> None:
        """Seek where needed, and copy the offsets to Kafka for the tools that show lag."""
        self._audit_due = time.monotonic() + _AUDIT_SECONDS
        idle = {topic for topic, waiting in self.app.waiting.items() if not waiting()}
        points = await asyncio.to_thread(self.app.resume_points)
        if points is None:
            await asyncio.sleep(1)
        if points is None or not self.consumer.flow_active:
            return
        ours = {at: points[at] for at in active & consumer.assignment() if at in points}
        for at, offset in ours.items():
            # With nothing on its way, a difference means that a fetch was dropped.
            if at not in self.app.handed or (at.topic in idle and self.app.handed[at] != offset):
                consumer.seek(TopicPartition(*at), offset)
                self.app.handed[at] = offset
        if ours:
            copy = asyncio.ensure_future(
                consumer.commit({TopicPartition(*at): n for at, n in ours.items()})
            )
            copy.add_done_callback(lambda done: done.cancelled() or done.exception())

    def _wanted(self, active: set[TP]) -> list[TP]:
        """A slow topic holds back only itself. One that keeps up gathers events while it is busy,
        and in one that is behind the partitions take turns, so that its lanes can overlap.
        """
        app, wanted = self.app, []
        for topic in {at.topic for at in active}:
            ours = [at for at in active if at.topic == topic and at in app.handed]
            if not ours or app.waiting[topic]() >= (_IN_MEMORY if app.is_behind(topic) else 1):
                continue
            others = [at for at in ours if at not in self._served.get(topic, ())]
            wanted += others if any(app.left.get(at) for at in others) else ours
        return wanted

    async def _fetch(
        self, consumer: AIOKafkaConsumer, active: set[TP]
    ) -> dict[TP, list[list[Fetched]]]:
        """A batch for each topic, under the name of one of its partitions."""
        handed, wanted = self.app.handed, self._wanted(active)
        wait_ms = 500 if len(wanted) == len(active) else 20
        if not wanted or not self.consumer.flow_active:
            await asyncio.sleep(0.02)
            return {}
        found = await consumer.getmany(
            *(TopicPartition(*at) for at in wanted), timeout_ms=wait_ms, max_records=_FETCH_RECORDS
        )
        batches = defaultdict[str, list[Fetched]](list)
        for at in sorted(wanted):
            if (start := handed.get(at)) is not None:
                # The position also passes transaction markers and aborted records.
                end = await consumer.position(theirs := TopicPartition(*at))
                if theirs in consumer.assignment():
                    self.app.left[at] = max(0, (consumer.last_stable_offset(theirs) or 0) - end)
                if end > start and handed.pop(at, None) is not None:
                    handed[at] = end
                    batches[at.topic].append(Fetched(at, start, end, found.get(at, [])))
        # A turn that brings nothing lapses, or a partition with no leader would hold up the others.
        served = {at.topic: {each.partition for each in batches.get(at.topic, ())} for at in wanted}
        self._served = {**self._served, **served}
        return {batch[0].partition: [batch] for batch in batches.values()}


class _Consumer(stock.Consumer):
    app: App
    logger = _faust_log

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """The next fetch seeks, so that a database outage cannot hold up a rebalance."""
        self.app.handed.clear()

    def _to_message(self, tp: TP, record: list[Fetched]) -> ConsumerMessage:
        # Offset 0 throughout, or Faust would drop a fetch that is repeated on purpose.
        return ConsumerMessage(
            *tp, 0, time.time(), 0, None, None, record, None, tp=tp,  # type: ignore[arg-type]
            generation_id=self.app.consumer_generation_id,
        )  # fmt: skip


class _Transport(stock.Transport):
    Consumer = _Consumer
