"""From the outbox to the result topics: at least once, and in order for each key."""

from schemas.errors import ServiceError
from schemas.fields import MAX_EVENT_BYTES
from store import outbox
from store.database import Connection
from store.outbox import Outgoing
from streams.broker import Broker, Message, Sender

_BATCH = 2_000


class Publisher:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._sender: Sender | None = None

    def publish(self, connection: Connection) -> int:
        """Send the oldest results, and say how many."""
        with connection.transaction():
            if rows := outbox.take(connection, _BATCH):
                self._send(rows)
                outbox.delete(connection, rows)
        return len(rows)

    def _send(self, rows: list[Outgoing]) -> None:
        self._sender = self._sender or Sender(self._broker, seconds=15)
        try:
            self._sender.send(map(_message, rows))
        except ServiceError:
            self.close()  # what it still holds must not arrive after newer versions
            raise

    def close(self) -> None:
        sender, self._sender = self._sender, None
        if sender is not None:
            sender.close()


def _message(row: Outgoing) -> Message:
    if row.body is None:
        return row.topic, row.key, None
    body = row.body.encode()
    if len(body) > MAX_EVENT_BYTES + 10_000:  # Kafka would refuse it, and all behind it would wait
        body = b'{"error":"too large for Kafka: read it with `agristream export`"}'
    return row.topic, row.key, b'{"version":%d,%b' % (row.version, body[1:])
