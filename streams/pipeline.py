"""The path of a batch through PostgreSQL, for the Faust agents and for `replay` alike."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from models.recommender import fallback
from schemas.decoding import Entry
from schemas.results import DeadLetter
from schemas.topics import EVENT_TOPICS, topic_of
from store import backlog, offsets, outbox, plots, results
from store.database import Connection, lock, transact
from store.results import Result
from store.schema import incarnation
from streams import metrics
from streams.applying import Handlers, apply_or_refuse
from streams.delays import Delays
from streams.handlers.clicks import handle_clicks
from streams.handlers.items import handle_items
from streams.handlers.questions import handle_questions
from streams.handlers.readings import handle_readings
from streams.isolation import isolate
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
    skipped: int = 0  # records that a feed's mapping passes over
    sent: float = 0  # the time of its first record, if that is above 0


class _Stages:
    """With all that they hold in memory, which is true of one incarnation of the database."""

    def __init__(self, device: str) -> None:
        self.recommender, matcher, scorer = Recommender(device), Matcher(device), Scorer(device)
        self.servers: list[Serves] = [self.recommender, matcher, scorer]
        self.handlers: Handlers = {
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
        self.delays = Delays()

    def replay(self, connection: Connection, batch: Sequence[Entry]) -> list[DeadLetter]:
        """One transaction for each topic's share of the batch. Returns what was refused."""
        by_topic = _shares(batch)

        def work(name: str) -> list[DeadLetter]:
            handlers = self._stages(connection).handlers
            return apply_or_refuse(connection, handlers, name, by_topic[name])

        return [letter for name in by_topic for letter in transact(connection, partial(work, name))]

    def apply_fetches(
        self, connection: Connection, name: str | None, fetches: Sequence[Fetch]
    ) -> list[int]:
        """One transaction for the events and the offsets, of some partitions of one topic.

        Returns the partitions that were left out, because a hole lies before their fetch.
        A feed whose events belong to several topics has no `name`.
        """
        topic = fetches[0].topic

        def work() -> tuple[list[int], list[Fetch], dict[str, list[Entry]], int]:
            stages = self._stages(connection)
            stored = offsets.claim(connection, topic, [each.partition for each in fetches])
            missed = [f.partition for f in fetches if f.start > stored.get(f.partition, -1)]
            due = [f for f in fetches if f.partition not in missed and f.end > stored[f.partition]]
            fresh = [
                entry
                for fetch in due
                for entry in fetch.entries
                if (entry.origin.offset or 0) >= stored[fetch.partition]
            ]
            shares, refused = {name: fresh} if name and fresh else _shares(fresh), 0
            for each in EVENT_TOPICS:  # in one order everywhere, so that locks do not cross
                if each in shares:
                    refused += len(apply_or_refuse(connection, stages.handlers, each, shares[each]))
            offsets.advance(connection, topic, {each.partition: each.end for each in due})
            return missed, due, shares, refused

        missed, due, shares, refused = transact(connection, work)
        applied = sum(map(len, shares.values())) - refused
        metrics.count_events(topic, applied, refused, sum(each.skipped for each in due))
        if applied and (sent := [each.sent for each in due if each.sent > 0]):
            for each in shares:
                self.delays.follow(each, min(sent))
        return missed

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


def _shares(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    by_topic = defaultdict(list)
    for entry in entries:
        by_topic[topic_of(entry.event)].append(entry)
    return by_topic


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
