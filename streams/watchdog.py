"""Notices a consumer that lives but consumes nothing. It asks the servers, and not the consumer."""

import time

from store.database import Connection
from streams.broker import Broker, Partition
from streams.consumer import Consumer
from streams.positions import unapplied

LOOK_SECONDS = 5.0
STALL_SECONDS = 14.0  # a rebalance that waits for a dead worker is over well before
_MAX_STALL_SECONDS = 300.0


class Watchdog:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._since: dict[tuple[Partition, int], float] = {}  # when it was first seen to wait there
        self._restarts = 0  # since anything was last applied

    def stall(self, consumer: Consumer, connection: Connection) -> str | None:
        """Why the consumer must be replaced, if it must. Time in an outage does not count."""
        since, self._since = self._since, {}
        waiting = {(at, rest.start) for at, rest in unapplied(connection, self._broker).items()}
        if since.keys() - waiting or not waiting:
            self._restarts = 0
        waiting = {(at, offset) for at, offset in waiting if not consumer.is_applying(at[0])}
        owners = self._broker.owners() if waiting & since.keys() else {}
        now = time.monotonic()
        self._since = {
            place: since.get(place, now)
            for place in waiting
            if owners.get(place[0], consumer.name) == consumer.name
        }
        # Patience grows, in case the link is merely too slow for a fetch to arrive in time.
        patience = min(STALL_SECONDS * 2**self._restarts, _MAX_STALL_SECONDS)
        for ((topic, number), offset), first in self._since.items():
            if now - first > patience:
                self._since, self._restarts = {}, min(self._restarts + 1, 10)
                return f"{topic}, partition {number} has waited {now - first:.0f} s at {offset}"
        return None
