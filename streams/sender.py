"""Sending to Kafka."""

import threading
from collections.abc import Iterable
from typing import Any

from kafka.errors import KafkaTimeoutError

from streams.broker import Broker, Partition
from streams.clients import Producer

Message = tuple[str, str | None, bytes | None]  # the topic's name without prefix, key, value


class Sender:
    """Once one is made for a `role`, Kafka refuses all that earlier ones for that role send."""

    def __init__(self, broker: Broker, seconds: float = 60, role: str | None = None) -> None:
        self._broker, self._seconds, self._role = broker, seconds, role
        with broker.reaching():
            self._producer = Producer(
                **broker.options,
                acks="all",
                enable_idempotence=True,
                transactional_id=role and broker.prefix + role,
                allow_auto_create_topics=False,
                batch_size=256 * 1024,
                linger_ms=100,  # `send` flushes, so this only lets batches fill
                bootstrap_timeout_ms=5_000,
                max_block_ms=10_000,
                request_timeout_ms=int(seconds * 400),
                delivery_timeout_ms=int(seconds * 1000),
                retry_backoff_ms=20,
                reconnect_backoff_max_ms=2_000,
                metrics_enabled=False,
            )
            if role:
                self._take_over()

    def _take_over(self) -> None:
        try:
            self._producer.init_transactions()
        except BaseException as error:
            self.close()
            if isinstance(error, KafkaTimeoutError):
                raise KafkaTimeoutError(
                    "transactions did not start. If that lasts, the cluster may have fewer "
                    "brokers than its transaction.state.log.replication.factor"
                ) from None
            raise

    def send(self, messages: Iterable[Message]) -> list[Any]:
        """Returns receipts once the broker has acknowledged all. After a failure, only `close`."""
        producer, topic = self._producer, self._broker.topic
        with self._broker.reaching():
            if self._role:
                producer.begin_transaction()
            receipts = producer.send_all(
                (topic(name), None if key is None else key.encode(), value)
                for name, key, value in messages
            )
            producer.flush(self._seconds + 1)
            for receipt in receipts:
                if not receipt.succeeded():
                    receipt.get(1)
            if self._role:
                producer.commit_within(self._seconds)
        return receipts

    def deliver(self, messages: Iterable[Message]) -> dict[Partition, int]:
        """The same, and gives the offset of the last message in each partition."""
        places = (receipt.get(1) for receipt in self.send(messages))
        return {(place.topic, place.partition): place.offset for place in places}

    def ping(self) -> None:
        """Raises unless a broker answers. It asks on the connection that is there already."""
        answered, update = threading.Event(), self._producer._metadata.request_update()
        update.add_both(lambda _: answered.set())
        with self._broker.reaching():
            if not answered.wait(self._seconds):
                raise KafkaTimeoutError("no broker answers")
            if update.failed():
                raise update.exception

    def close(self) -> None:
        self._producer.abandon()
