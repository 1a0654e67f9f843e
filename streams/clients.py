"""kafka-python's clients, mended so that an outage leaves no thread behind and no wait unending."""

from typing import Any

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaTimeoutError


class Admin(KafkaAdminClient):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except BaseException:  # it has started a thread, which `close` would now pass over
            self._closed = not hasattr(self, "_net")
            self.close()
            raise


class Producer(KafkaProducer):  # type: ignore[misc]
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
