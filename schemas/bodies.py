"""What the HTTP API answers, beyond the events and results themselves."""

import re
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct

from schemas.results import Candidate, Origin, Verdict

Role = Literal["read", "write", "admin"]

# msgspec ends a message with the place, and ours begin with the field.
_FIELD = re.compile(r"(?s).* - at `\$\.(\w+)[^`]*`$|(?:Object missing required field )?`(\w+)`")


class Problem(Struct):
    message: str
    field: str | None = None
    index: int | None = None  # in a batch or among a table's rows, from 0

    @classmethod
    def of(cls, message: str, index: int | None = None) -> Self:
        found = _FIELD.match(message)
        return cls(message, found[1] or found[2] if found else None, index)


class Failure(Struct):
    errors: list[Problem]


class Receipt(Struct):
    accepted: int
    errors: list[Problem]
    applied: bool = False  # true if the caller waited, and the workers have stored them


class Scored[T](Struct):
    results: list[T | None]  # in the order given, with null for each error
    errors: list[Problem]


class ScoredTable[T](Scored[T]):
    lines: list[int]  # of each result, in the file
    remarks: list[str]  # on how the table was read


class Rows[T](Struct):
    rows: list[T]
    next_page: str | None = None


class Health(Struct):
    ok: bool


class Key(Struct):
    role: Role


class ActiveUser(Struct):
    user_id: str
    last_click: datetime


class UserSequence(Struct):
    user_id: str
    item_ids: list[str]  # oldest first


class TitledClick(Struct):
    item_id: str
    title: str | None  # None if the catalogue lacks the item
    timestamp: datetime
    recommendation_id: str | None


class AnsweredCandidate(Candidate):
    answer: str | None


class LookUp(Struct):
    verdict: Verdict
    answer: str | None  # of the best duplicate that has one
    candidates: list[AnsweredCandidate]


class Review(Struct):
    """A question, and those of its `similar` candidates on which no expert has ruled."""

    question_id: str
    text: str
    candidates: list[Candidate]


class Plot(Struct):
    plot_id: str
    measured_trees: int


class Tree(Struct):
    reading_id: str
    species: str | None
    dbh_cm: float
    height_m: float


class OpenLetter(Struct):
    id: str
    stored_at: datetime
    reason: str
    origin: Origin
    payload_base64: str
    truncated: bool
