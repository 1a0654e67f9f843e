"""Kafka through kafka-python: the topics, their extent, who reads them, and reading."""

import gc
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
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

from schemas.errors import ServiceError, Unreachable
from schemas.topics import COMPACTED_TOPICS, PARTITIONS, UNMAPPED, TopicMap
from streams.clients import Admin
from streams.security import Security

Partition = tuple[str, int]

_SILENCE_SECONDS = 60
_DAY_MS = 86_400_000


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
    mapping: TopicMap = UNMAPPED

    @property
    def group(self) -> str:
        return f"{self.prefix}workers"

    @property
    def options(self) -> dict[str, Any]:
        """What every client is given."""
        servers = [server.strip().removeprefix("kafka://") for server in self.servers.split(",")]
        return {"bootstrap_servers": servers, "client_id": "agristream", **self.security.options}

    def topic(self, name: str) -> str:
        return self.mapping.topic(name, self.prefix)

    @cached_property
    def sources(self) -> dict[str, tuple[str, ...]]:
        return self.mapping.sources(self.prefix)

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
        self._require_feeds(existing)
        return [name for name in PARTITIONS if self.topic(name) not in existing]

    def _require_feeds(self, existing: set[str]) -> None:
        if missing := sorted(self.mapping.feeds.keys() - existing):
            raise ServiceError(
                f"Kafka at {self.servers} has no topic {missing[0]}, or does not let us see it: "
                "a feed's topic must exist, since agristream only reads it"
            )

    def create_topics(self) -> None:
        """Those that exist are left as they are. Replication is the cluster's default."""
        if self.security != Security():
            self._try_out()  # a wrong setting is then reported at once
        with self._admin(20) as admin:
            existing = set(admin.list_topics())
            self._require_feeds(existing)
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
        """Have our own topics keep what they hold for so long. The newest results always stay."""
        ours = [name for name in PARTITIONS if name not in self.mapping.renamed]
        if not ours:
            return
        topics = [ConfigResource("TOPIC", self.topic(n), _retention(n, days)) for n in ours]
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

    def extents(self, names: Iterable[str] | None = None) -> dict[Partition, Extent]:
        """Of every partition of these topics, or else of all `sources`, in order."""
        topics = list(self.sources if names is None else map(self.topic, names))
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

    def read(self, names: Iterable[str] | None = None) -> Generator[Record]:
        """What these topics, or else all `sources`, hold now, a partition at a time."""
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
