"""Kafka through kafka-python: the topics, their extent, who reads them, and reading."""

import gc
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple, Protocol

from kafka import IsolationLevel, KafkaConsumer, OffsetSpec, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import (
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    TopicAlreadyExistsError,
)

from schemas.decoding import Decoder, Entry
from schemas.errors import ServiceError, Unreachable
from schemas.events import Reading
from schemas.results import Origin
from schemas.topics import COMPACTED_TOPICS, EVENT_TOPICS, PARTITIONS
from streams.clients import Admin
from streams.security import Security

Partition = tuple[str, int]

_SILENCE_SECONDS = 60
_DAY_MS = 86_400_000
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
    security: Security = field(default_factory=Security)

    @property
    def group(self) -> str:
        return f"{self.prefix}workers"

    @property
    def options(self) -> dict[str, Any]:
        """What every client is given."""
        servers = [server.strip().removeprefix("kafka://") for server in self.servers.split(",")]
        return {"bootstrap_servers": servers, "client_id": "agristream", **self.security.options}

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
        except (KafkaTimeoutError, KafkaConnectionError) as error:
            gc.collect()  # kafka-python leaves refused sockets open, and a long outage has many
            problem = f"Kafka at {self.servers}: {error}"
            if "Unable to bootstrap" in problem and self._try_out():
                problem += f". Its port is open: does it speak {self.security.protocol}?"
            raise Unreachable(problem) from error
        except KafkaError as error:
            raise ServiceError(f"Kafka at {self.servers}: {error}") from error

    def _try_out(self) -> bool:
        return any(map(self.security.try_out, self.options["bootstrap_servers"][:3]))

    @contextmanager
    def _admin(self, seconds: float) -> Iterator[Any]:
        limits = {"bootstrap_timeout_ms": seconds * 1000, "request_timeout_ms": seconds * 1000}
        with self.reaching(), closing(Admin(**self.options, **limits)) as admin:
            yield admin

    def missing_topics(self) -> list[str]:
        with self._admin(3) as admin:
            existing = set(admin.list_topics())
        return [name for name in PARTITIONS if self.topic(name) not in existing]

    def create_topics(self) -> None:
        """Those that exist are left as they are. Replication is the cluster's default."""
        if self.security != Security():
            self._try_out()  # a wrong setting is then reported at once
        with self._admin(20) as admin:
            existing = set(admin.list_topics())
            for name, partitions in PARTITIONS.items():
                if self.topic(name) in existing:
                    continue
                configs = _retention(name, inf) | {"retention.bytes": "-1"}
                configs["cleanup.policy"] = "compact" if name in COMPACTED_TOPICS else "delete"
                wanted = {self.topic(name): {"num_partitions": partitions, "configs": configs}}
                try:
                    admin.create_topics(wanted)
                except TopicAlreadyExistsError:
                    continue  # another command was quicker
            admin.wait_for_topics([self.topic(name) for name in PARTITIONS], timeout_ms=20_000)

    def retain(self, days: float) -> None:
        """Have every topic keep what it holds for so long. Of results, the newest always stay."""
        topics = [ConfigResource("TOPIC", self.topic(n), _retention(n, days)) for n in PARTITIONS]
        with self._admin(20) as admin:
            outcomes = admin.alter_configs(topics, raise_on_unknown=False)["topic"]
        for topic, outcome in outcomes.items():
            if outcome != "OK":
                raise ServiceError(f"cannot set the retention of {topic}: {outcome}")

    def owners(self) -> dict[Partition, str]:
        """The client that each partition is assigned to, as the group's coordinator sees it."""
        with self._admin(5) as admin:
            members = admin.describe_groups([self.group])[self.group]["members"]
        return {
            (assigned["topic"], number): member["client_id"]
            for member in members
            if member["member_assignment"]
            for assigned in member["member_assignment"]["assigned_partitions"]
            for number in assigned["partitions"]
        }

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


def _retention(name: str, days: float) -> dict[str, str]:
    if name in COMPACTED_TOPICS:
        # An erased user's list leaves when it is compacted, which Kafka may otherwise put off.
        lag = round(min(days, 7) * _DAY_MS)
        return {"retention.ms": "-1", "max.compaction.lag.ms": str(lag)}
    if days == inf:
        return {"retention.ms": "-1"}
    return {
        "retention.ms": str(round(days * _DAY_MS)),
        "segment.ms": str(_DAY_MS),  # only whole segments are deleted
        "message.timestamp.type": "LogAppendTime",  # or a late event could be deleted unread
    }
