"""Scoring what one request holds, of which nothing is kept."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import asdict

from schemas.bodies import AnsweredCandidate, LookUp
from schemas.decoding import Entry
from schemas.events import Event, Reading, TextPair
from store import browsing
from store.database import Connection
from streams.matches import Matcher
from streams.scores import Scorer

Kind = Literal["reading", "pair"]
SCORED: dict[Kind, type[Event]] = {"reading": Reading, "pair": TextPair}


class _Scorer(Scorer):
    def score_alone(self, connection: Connection, readings: Sequence[Reading]) -> list[Any]:
        """Their measured trees adjust their plots, as a file's do, but for no later request."""
        try:
            self.consider(readings)
            return self.score(connection, readings)
        finally:
            self._unstored.clear()
            self._twins.clear()


class Judges:
    def __init__(self, device: str) -> None:
        self._scorer, self._matcher = _Scorer(device), Matcher(device)

    def prepare(self, connection: Connection, name: str, version: str | None) -> None:
        for server in (self._scorer, self._matcher):
            server.prepare(connection, name, version)

    def warm_up_readings(self, connection: Connection) -> None:
        self._scorer.score(connection, [Reading(ph=7, dbh_cm=20)])

    def warm_up_questions(self, connection: Connection) -> None:
        if browsing.totals(connection)["questions"]:  # else it may never need PyTorch
            self.look_up(connection, "水稻", 1)

    def look_up(self, connection: Connection, text: str, k: int) -> LookUp:
        found = self._matcher.look_up(connection, text)
        answers = browsing.answers(connection, [each.question_id for each in found])
        listed = [AnsweredCandidate(**asdict(c), answer=answers.get(c.question_id)) for c in found]
        answer = next((c.answer for c in listed if c.verdict == "duplicate" and c.answer), None)
        return LookUp(listed[0].verdict if listed else "new", answer, listed[:k])

    def score(self, connection: Connection, kind: Kind, entries: Sequence[Entry]) -> list[Any]:
        """One answer for each entry, and None for a bad one."""
        answer: Any = self._matcher.compare if kind == "pair" else self._scorer.score_alone
        good = [entry.event for entry in entries if isinstance(entry.event, Event)]
        answers = iter(answer(connection, good) if good else ())
        return [next(answers) if isinstance(entry.event, Event) else None for entry in entries]
