"""From the outbox to the result topics: at least once, and in order for each key."""

from collections import Counter
from typing import get_args

import msgspec

from schemas.fields import MAX_EVENT_BYTES
from schemas.results import Oversized, Verdict
from schemas.topics import EVENT_TOPICS, PARTITIONS
from store import outbox
from store.database import Connection
from store.outbox import Outgoing
from streams import metrics
from streams.broker import Broker
from streams.sender import Message, Sender

_BATCH = 2_000
_OVERSIZED = msgspec.json.encode(Oversized("too large for Kafka: read it with `agristream export`"))


class _Judged(msgspec.Struct):
    verdict: Verdict | None = None


_judged = msgspec.json.Decoder(_Judged).decode


class Publisher:
    """One sends at a time. One that was frozen, or whose request timed out, may still hold older
    versions, so each sender fences its predecessors in Kafka before it reads the outbox.
    """

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._sending: tuple[Connection, Sender] | None = None
        self._published = {n: metrics.PUBLISHED.labels(n) for n in PARTITIONS.keys() - EVENT_TOPICS}
        self._verdicts = {each: metrics.VERDICTS.labels(each) for each in get_args(Verdict)}

    def publish(self, connection: Connection) -> int:
        """Send the oldest results, and say how many. After a failure, bring a new connection."""
        if self._sending is None or self._sending[0] is not connection:
            self.close()
            if not outbox.become_sender(connection):
                return 0
            self._broker.create_topics()  # one that was deleted would hold up all the others
            self._sending = connection, Sender(self._broker, seconds=15, role="outbox")
        if rows := outbox.take(connection, _BATCH):
            self._sending[1].send(map(_message, rows))
            outbox.delete(connection, rows)
            self._count(rows)
        return len(rows)

    def _count(self, rows: list[Outgoing]) -> None:
        for result, count in Counter(row.topic for row in rows).items():
            self._published[result].inc(count)
        for row in rows:
            if row.topic == "matches" and row.body and (verdict := _judged(row.body).verdict):
                self._verdicts[verdict].inc()

    def close(self) -> None:
        sending, self._sending = self._sending, None
        if sending is not None:
            sending[1].close()


def _message(row: Outgoing) -> Message:
    if row.body is None:
        return row.topic, row.key, None
    body = row.body.encode()
    if len(body) > MAX_EVENT_BYTES + 10_000:  # Kafka would refuse it, and all behind it would wait
        body = _OVERSIZED
    return row.topic, row.key, b'{"version":%d,%b' % (row.version, body[1:])
