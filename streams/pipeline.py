"""The path of a batch through PostgreSQL, for the Faust agents and for `replay` alike."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from models.recommender import fallback
from schemas.decoding import Entry, refuse
from schemas.events import Event
from schemas.results import DeadLetter
from schemas.topics import topic_of
from store import backlog, offsets, results
from store.database import REFUSED_DATA, Connection, lock, transact
from store.results import Result
from streams.handlers.clicks import handle_clicks
from streams.handlers.items import handle_items
from streams.handlers.questions import handle_questions
from streams.handlers.readings import handle_readings
from streams.matches import Matcher
from streams.recommendations import Recommender
from streams.scores import Scorer

# Any other failure is taken for the environment's: it pauses the work and refuses no event.
_EVENT_FAULTS = (*REFUSED_DATA, ValueError, ArithmeticError)


class Fetch(NamedTuple):
    """All that a partition holds from `start` up to `end`. Some offsets may be unused."""

    topic: str
    partition: int
    start: int
    end: int
    entries: list[Entry]


class Pipeline:
    def __init__(self, device: str) -> None:
        self._recommender = Recommender(device)
        matcher, scorer = Matcher(device), Scorer(device)
        self._handlers: dict[str, Callable[[Connection, Sequence[Event]], None]] = {
            "items": handle_items,
            "clicks": handle_clicks,
            "questions": partial(handle_questions, matcher=matcher),
            "readings": partial(handle_readings, scorer=scorer),
        }
        self._refreshers: dict[Result, Callable[[Connection, Sequence[str]], None]] = {
            "recommendations": self._recommender.refresh,
            "matches": matcher.refresh,
            "scores": scorer.refresh,
        }

    def replay(self, connection: Connection, batch: Sequence[Entry]) -> list[DeadLetter]:
        """One transaction for each topic's share of the batch. Returns what was refused."""
        by_topic = defaultdict(list)
        for entry in batch:
            by_topic[topic_of(entry.event)].append(entry)
        return [
            letter
            for name, entries in by_topic.items()
            for letter in transact(connection, partial(self._apply, connection, name, entries))
        ]

    def apply_fetch(self, connection: Connection, name: str, fetch: Fetch) -> bool:
        """One transaction for the events and the offset. False if a hole lies before the fetch."""

        def work() -> bool:
            stored = offsets.claim(connection, fetch.topic, fetch.partition)
            if stored is None or fetch.start > stored:
                return False
            if fetch.end > stored:
                fresh = [each for each in fetch.entries if (each.origin.offset or 0) >= stored]
                self._apply(connection, name, fresh)
                offsets.advance(connection, fetch.topic, fetch.partition, fetch.end)
            return True

        return transact(connection, work)

    def refresh(self, connection: Connection, result: Result, up_to: int | None = None) -> int:
        """Compute some of the results that are due, and say how many."""

        def work() -> int:
            if ids := backlog.take(connection, result, up_to):
                lock(connection, result, shared=result != "matches")
                self._refreshers[result](connection, ids)
            return len(ids)

        return transact(connection, work)

    def settle(self, connection: Connection, result: Result, done: Callable[[int], None]) -> None:
        """Bring every result up to date with what is stored now, for a reader."""
        aged = (
            results.aged_lists(connection, fallback.VERSION) if result == "recommendations" else []
        )
        end = backlog.end(connection, result)
        while count := self.refresh(connection, result, end):
            done(count)

        def renew(user_ids: list[str]) -> None:
            lock(connection, result, shared=True)
            self._recommender.refresh(connection, user_ids, force=True)

        still = set(results.aged_lists(connection, fallback.VERSION)) if aged else set()
        aged = [user_id for user_id in aged if user_id in still]
        for start in range(0, len(aged), backlog.IDS_PER_ROW):
            transact(connection, partial(renew, aged[start : start + backlog.IDS_PER_ROW]))

    def _apply(
        self, connection: Connection, name: str, entries: Sequence[Entry]
    ) -> list[DeadLetter]:
        letters = [each.event for each in entries if isinstance(each.event, DeadLetter)]
        good = [each for each in entries if isinstance(each.event, Event)]
        letters += self._handle(connection, name, good) if good else []
        results.add_dead_letters(connection, letters)
        return letters

    def _handle(self, connection: Connection, name: str, entries: list[Entry]) -> list[DeadLetter]:
        """If an event makes the handler fail, halve the batch until that event stands alone."""
        events = [each.event for each in entries if isinstance(each.event, Event)]
        try:
            with connection.transaction():  # a savepoint
                self._handlers[name](connection, events)
        except _EVENT_FAULTS as error:
            if len(entries) == 1:
                reason = f"it could not be applied: {type(error).__name__}: {error}"
                return [refuse(reason, entries[0].payload, entries[0].origin)]
        else:
            return []
        middle = len(entries) // 2
        halves = entries[:middle], entries[middle:]
        return [letter for half in halves for letter in self._handle(connection, name, half)]
