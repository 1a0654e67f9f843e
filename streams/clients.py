"""kafka-python's clients, mended so that an outage leaves no thread behind and no wait unending."""

from collections.abc import Iterable
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.partitioner.default import murmur2


class Admin(KafkaAdminClient):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except BaseException:  # it has started a thread, which `close` would now pass over
            self._closed = not hasattr(self, "_net")
            self.close()
            raise


class Producer(KafkaProducer):  # type: ignore[misc]
    def send_all(self, records: Iterable[tuple[str, bytes | None, bytes | None]]) -> list[Any]:
        """`send` for each topic, key and value, which is half checks that one record can pass for
        its whole partition. Only `flush` makes sure that they go.
        """
        counts, begun, receipts = dict[str, int](), dict[tuple[str, int], Any](), []
        for topic, key, value in records:
            if key is None:
                receipts.append(self.send(topic, value))
                continue
            if topic not in counts:
                counts[topic] = len(self.partitions_for(topic))
            number = (murmur2(key) & 0x7FFFFFFF) % counts[topic]  # as Java's producer has it
            if at := begun.get((topic, number)):
                receipts.append(self._accumulator.append(at, None, key, value, ())[0])
            else:
                receipts.append(self.send(topic, value, key, partition=number))
                begun[topic, number] = TopicPartition(topic, number)
        return receipts

    def commit_within(self, seconds: float) -> None:
        result = self._transaction_manager.begin_commit()
        self._sender.wakeup()
        if not result.wait(seconds * 1000):
            raise KafkaTimeoutError("the transaction was not confirmed")

    def abandon(self) -> None:
        """`close` would first try to send what it holds, and stay open if it could not."""
        self._unregister_cleanup()
        self._closed = True
        self._sender.force_close()
