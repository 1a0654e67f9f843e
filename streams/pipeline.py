"""The path of a batch through PostgreSQL, for the Faust agents and for `replay` alike."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from models.recommender import fallback
from schemas.decoding import Entry, as_line, refuse
from schemas.errors import ServiceError
from schemas.events import Click, Event, Item, Question, Reading
from schemas.results import DeadLetter
from schemas.topics import topic_of
from store import backlog, dead_letters, offsets, outbox, plots, results
from store.database import Connection, lock, transact
from store.results import Result
from store.schema import incarnation
from streams.handlers.clicks import handle_clicks
from streams.handlers.items import handle_items
from streams.handlers.questions import handle_questions
from streams.handlers.readings import handle_readings
from streams.isolation import attempt, isolate
from streams.matches import Matcher
from streams.recommendations import Recommender
from streams.scores import Scorer
from streams.standby import Serves

log = logging.getLogger(__name__)


class Fetch(NamedTuple):
    """All that a partition holds from `start` up to `end`. Some offsets may be unused."""

    topic: str
    partition: int
    start: int
    end: int
    entries: list[Entry]


class _Stages:
    """With all that they hold in memory, which is true of one incarnation of the database."""

    def __init__(self, device: str) -> None:
        self.recommender, matcher, scorer = Recommender(device), Matcher(device), Scorer(device)
        self.servers: list[Serves] = [self.recommender, matcher, scorer]
        self.handlers: dict[str, Callable[[Connection, Sequence[Event]], None]] = {
            "items": handle_items,
            "clicks": handle_clicks,
            "questions": partial(handle_questions, matcher=matcher),
            "readings": partial(handle_readings, scorer=scorer),
        }
        self.refreshers: dict[Result, Callable[[Connection, Sequence[str]], None]] = {
            "recommendations": self.recommender.refresh,
            "matches": matcher.refresh,
            "scores": scorer.refresh,
        }


class Pipeline:
    def __init__(self, device: str) -> None:
        self._device = device
        self._known: tuple[str, _Stages] | None = None

    def replay(self, connection: Connection, batch: Sequence[Entry]) -> list[DeadLetter]:
        """One transaction for each topic's share of the batch. Returns what was refused."""
        by_topic = defaultdict(list)
        for entry in batch:
            by_topic[topic_of(entry.event)].append(entry)

        def work(name: str) -> list[DeadLetter]:
            return _apply(connection, self._stages(connection), name, by_topic[name])

        return [letter for name in by_topic for letter in transact(connection, partial(work, name))]

    def apply_fetch(self, connection: Connection, name: str, fetch: Fetch) -> bool:
        """One transaction for the events and the offset. False if a hole lies before the fetch."""

        def work() -> bool:
            stages = self._stages(connection)
            stored = offsets.claim(connection, fetch.topic, fetch.partition)
            if stored is None or fetch.start > stored:
                return False
            if fetch.end > stored:
                fresh = [each for each in fetch.entries if (each.origin.offset or 0) >= stored]
                _apply(connection, stages, name, fresh)
                offsets.advance(connection, fetch.topic, fetch.partition, fetch.end)
            return True

        return transact(connection, work)

    def refresh(self, connection: Connection, result: Result, up_to: int | None = None) -> int:
        """Compute some of the results that are due, and say how many were tried."""

        def work() -> int:
            stages = self._stages(connection)
            if ids := backlog.take(connection, result, up_to):
                _compute(connection, result, partial(stages.refreshers[result], connection), ids)
            elif result == "scores" and up_to is None:
                return plots.queue_trees(connection)
            return len(ids)

        return transact(connection, work)

    def settle(self, connection: Connection, result: Result, done: Callable[[int], None]) -> None:
        """Bring every result up to date with what is stored now, for a reader."""
        aged = (
            results.aged_lists(connection, fallback.VERSION) if result == "recommendations" else []
        )
        if result == "scores":
            queue = partial(plots.queue_trees, connection, backlog.end(connection, "plots"))
            while transact(connection, queue):
                pass
        end = backlog.end(connection, result)
        while count := self.refresh(connection, result, end):
            done(count)
        # A question that changes its group makes the matches that name it due.
        while result == "matches" and (count := self.refresh(connection, result)):
            done(count)

        def renew(user_ids: list[str]) -> None:
            refresh = partial(self._stages(connection).recommender.refresh, connection, force=True)
            _compute(connection, result, refresh, user_ids)

        still = set(results.aged_lists(connection, fallback.VERSION)) if aged else set()
        aged = [user_id for user_id in aged if user_id in still]
        for start in range(0, len(aged), backlog.IDS_PER_ROW):
            transact(connection, partial(renew, aged[start : start + backlog.IDS_PER_ROW]))

    def servers(self, connection: Connection) -> list[Serves]:
        """For the standby."""
        return known[1].servers if (known := self._known) else []

    def _stages(self, connection: Connection) -> _Stages:
        """The first step of every transaction."""
        current = incarnation(connection)
        if (known := self._known) is None or known[0] != current:
            outbox.advance_versions(connection)
            known = self._known = current, _Stages(self._device)
        return known[1]


def _apply(
    connection: Connection, stages: _Stages, name: str, entries: Sequence[Entry]
) -> list[DeadLetter]:
    handler = partial(stages.handlers[name], connection)

    def handle(part: Sequence[Entry]) -> None:
        handler([each.event for each in part if isinstance(each.event, Event)])

    def check() -> None:
        if failure := attempt(connection, lambda: handler([_sound_event(name)]), keep=False):
            raise ServiceError(f"even sound {name} cannot be applied: {failure}")

    good = [each for each in entries if isinstance(each.event, Event)]
    letters = [each.event for each in entries if isinstance(each.event, DeadLetter)]
    letters += [
        refuse(f"it could not be applied: {failure}", _to_resend(entry), entry.origin)
        for entry, failure in isolate(connection, handle, good, check)
    ]
    dead_letters.add(connection, letters)
    return letters


def _to_resend(entry: Entry) -> bytes:
    """A reading keeps the id that it was given, so that it counts once however it comes again."""
    return as_line(entry) if isinstance(entry.event, Reading) else entry.payload


def _sound_event(name: str) -> Event:
    """One that the topic's handler and its models must be able to take."""
    key = uuid.uuid4().hex
    return {
        "items": Item(item_id=key, title="Rainfall"),
        "clicks": Click(user_id=key, item_id=key, timestamp=datetime.now(UTC)),
        "questions": Question(question_id=key, text="水稻怎么施肥"),
        "readings": Reading(reading_id=key, ph=6.5, dbh_cm=20),
    }[name]


def _compute(
    connection: Connection,
    result: Result,
    refresh: Callable[[Sequence[str]], None],
    ids: Sequence[str],
) -> None:
    """Its event is stored already, so a result that fails is put off, and holds up no other."""
    lock(connection, result, shared=result != "matches")
    if failed := isolate(connection, refresh, ids):
        log.warning("%d %s failed, and will be tried again: %s", len(failed), result, failed[0][1])
        backlog.put_off(connection, result, [key for key, _ in failed])
