"""The time from an event to its published result, whichever workers do the steps between.

Nothing travels with the event. A batch is followed by noting where each queue ends once the
batch has entered it, and waiting for the queue's head to pass that place.
"""

import time
from dataclasses import dataclass
from queue import SimpleQueue

from store import queues
from store.database import Connection
from streams import metrics

_RESULT_OF = {"clicks": "recommendations", "questions": "matches", "readings": "scores"}
_BACKLOG, _OUTBOX, _PUBLISHED = range(3)
_SAMPLE_SECONDS = 0.25
_MOST = 2_000  # followed at once


@dataclass
class _Followed:
    result: str
    sent: float
    queue: int
    last: int | None = None  # of the numbers in that queue, when the batch was first seen there

    def advance(self, spans: tuple[range, range]) -> None:
        while self.queue != _PUBLISHED:
            span = spans[self.queue]
            self.last = span.stop - 1 if self.last is None else self.last
            if span and span.start <= self.last:
                return
            self.queue, self.last = self.queue + 1, None


class Delays:
    """Any thread may `follow`, and one may `look`."""

    def __init__(self) -> None:
        self._new: SimpleQueue[_Followed] = SimpleQueue()
        self._followed: list[_Followed] = []
        self._due = dict.fromkeys(_RESULT_OF, 0.0)
        self._observed = {each: metrics.RESULT_DELAY.labels(each) for each in _RESULT_OF.values()}

    def follow(self, name: str, sent: float) -> None:
        """A batch of that event topic has committed. Only lists are left to the backlog."""
        now = time.monotonic()
        if name in self._due and now >= self._due[name]:
            self._due[name] = now + _SAMPLE_SECONDS
            if self._new.qsize() + len(self._followed) < _MOST:
                queue = _BACKLOG if name == "clicks" else _OUTBOX
                self._new.put(_Followed(_RESULT_OF[name], sent, queue))

    def look(self, connection: Connection) -> None:
        while not self._new.empty():
            self._followed.append(self._new.get())
        if not self._followed:
            return
        spans = queues.waiting(connection)
        for each in self._followed:
            each.advance(spans)
            if each.queue == _PUBLISHED:
                self._observed[each.result].observe(max(0, time.time() - each.sent))
        self._followed = [each for each in self._followed if each.queue != _PUBLISHED]
