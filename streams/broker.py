"""Kafka through kafka-python: the topics, their extent, reading and sending."""

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from kafka import (
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetSpec,
    TopicPartition,
)
from kafka.errors import KafkaError, TopicAlreadyExistsError

from schemas.decoding import Decoder, Entry
from schemas.errors import ServiceError
from schemas.events import Reading
from schemas.results import Origin
from schemas.topics import COMPACTED_TOPICS, EVENT_TOPICS, PARTITIONS

Partition = tuple[str, int]
Message = tuple[str, str | None, bytes | None]  # the topic's name without prefix, key, value

_SILENCE_SECONDS = 60
_DECODERS = {name: Decoder(kinds, kinds[0]) for name, kinds in EVENT_TOPICS.items()}


class Extent(NamedTuple):
    topic_id: str
    start: int
    end: int  # of what is committed: an open transaction of some producer lies beyond


class Record(Protocol):
    """As both kafka-python and aiokafka return it."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


@dataclass(frozen=True)
class Broker:
    servers: str  # host:port, separated by commas
    prefix: str

    @property
    def group(self) -> str:
        return f"{self.prefix}workers"

    @property
    def options(self) -> dict[str, Any]:
        """What every client is given."""
        servers = [server.strip().removeprefix("kafka://") for server in self.servers.split(",")]
        return {"bootstrap_servers": servers, "client_id": "agristream"}

    def topic(self, name: str) -> str:
        return self.prefix + name

    def name(self, topic: str) -> str:
        return topic.removeprefix(self.prefix)

    def entry(self, record: Record) -> Entry:
        origin = Origin(record.topic, record.partition, record.offset)
        entry = _DECODERS[self.name(record.topic)](record.value, origin)
        if isinstance(reading := entry.event, Reading) and reading.reading_id is None:
            # With the time, a topic that is made anew does not repeat its ids.
            position = f"{record.partition}-{record.offset}-{record.timestamp}"
            reading.reading_id = reading.event_id or position
        return entry

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except KafkaError as error:
            raise ServiceError(f"Kafka at {self.servers}: {error}") from error

    @contextmanager
    def _admin(self, seconds: float) -> Iterator[Any]:
        limits = {"bootstrap_timeout_ms": seconds * 1000, "request_timeout_ms": seconds * 1000}
        with self.reaching(), closing(KafkaAdminClient(**self.options, **limits)) as admin:
            yield admin

    def missing_topics(self) -> list[str]:
        with self._admin(3) as admin:
            existing = set(admin.list_topics())
        return [name for name in PARTITIONS if self.topic(name) not in existing]

    def create_topics(self) -> None:
        """Those that exist are left as they are. Replication is the cluster's default."""
        with self._admin(20) as admin:
            existing = set(admin.list_topics())
            for name, partitions in PARTITIONS.items():
                if self.topic(name) in existing:
                    continue
                configs = {"retention.ms": "-1", "retention.bytes": "-1"}
                configs["cleanup.policy"] = "compact" if name in COMPACTED_TOPICS else "delete"
                wanted = {self.topic(name): {"num_partitions": partitions, "configs": configs}}
                try:
                    admin.create_topics(wanted)
                except TopicAlreadyExistsError:
                    continue  # another command was quicker
            admin.wait_for_topics([self.topic(name) for name in PARTITIONS], timeout_ms=20_000)

    def extents(self, names: Iterable[str] = EVENT_TOPICS) -> dict[Partition, Extent]:
        """Of every partition of these topics, in order."""
        topics = [self.topic(name) for name in names]
        with self._admin(5) as admin:
            ids = {
                TopicPartition(topic["name"], partition["partition_index"]): str(topic["topic_id"])
                for topic in admin.describe_topics(topics)
                for partition in topic["partitions"]
            }
            start, end = (
                admin.list_partition_offsets(
                    dict.fromkeys(ids, spec), IsolationLevel.READ_COMMITTED
                )
                for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
        ordered = sorted(ids, key=lambda at: (topics.index(at.topic), at.partition))
        return {at: Extent(ids[at], start[at].offset, end[at].offset) for at in ordered}

    def read(self, names: Iterable[str]) -> Generator[Record]:
        """What these topics hold now, a partition at a time."""
        options = {"isolation_level": "read_committed", "auto_offset_reset": "none"}
        extents = self.extents(names)
        with (
            self.reaching(),
            closing(KafkaConsumer(**self.options, **options, fetch_max_wait_ms=20)) as consumer,
        ):
            for at, (_, start, end) in extents.items():
                consumer.assign([at])
                consumer.seek(at, start)
                heard = time.monotonic()
                while (position := consumer.position(at)) < end:
                    records = consumer.poll(timeout_ms=500, max_records=5_000).get(at, [])
                    yield from (record for record in records if record.offset < end)
                    if consumer.position(at) > position:
                        heard = time.monotonic()
                    elif time.monotonic() - heard > _SILENCE_SECONDS:
                        raise ServiceError(f"Kafka at {self.servers} stopped answering")


class Sender:
    def __init__(self, broker: Broker, seconds: float = 60) -> None:
        self._broker = broker
        with broker.reaching():
            self._producer = KafkaProducer(
                **broker.options,
                acks="all",
                enable_idempotence=True,
                allow_auto_create_topics=False,
                batch_size=256 * 1024,
                linger_ms=100,  # `send` flushes, so this only lets batches fill
                bootstrap_timeout_ms=5_000,
                max_block_ms=5_000,
                request_timeout_ms=int(seconds * 400),
                delivery_timeout_ms=int(seconds * 1000),
                reconnect_backoff_max_ms=2_000,
                metrics_enabled=False,
            )

    def send(self, messages: Iterable[Message]) -> None:
        """Returns once the broker has acknowledged them all."""
        send, topic = self._producer.send, self._broker.topic
        with self._broker.reaching():
            receipts = [
                send(topic(name), value, None if key is None else key.encode())
                for name, key, value in messages
            ]
            self._producer.flush()
            for receipt in receipts:
                if not receipt.succeeded():
                    receipt.get()

    def close(self) -> None:
        self._producer.close(timeout=1)
