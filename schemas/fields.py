"""The field types of events: what each accepts, its limits, and the one form it is kept in."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

MAX_EVENT_BYTES = 900_000  # under the 1 MB that a Kafka broker takes by default
MAX_DEPTH = 64  # of arrays and objects within each other
MAX_NAME = 256
MAX_QUESTION = 2_000
MAX_PROSE = 100_000
MAX_ENTRIES = 200  # categories of an item, attributes of a reading
MAX_SECONDS_AHEAD = 366 * 86_400

_FIRST_MILLISECONDS = 1e11  # as seconds this is the year 5138, as milliseconds 1973
_EPOCH = re.compile(r"(?!(?:19|20)\d{6}$)\d+(?:\.\d+)?")  # 20240131 is an ISO 8601 date
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?!\d)( (?=\d:))?")


@dataclass(frozen=True)
class Clean:
    """Marks a field with the function that checks its value and returns the form to keep."""

    apply: Callable[[Any], Any]


def _text(value: str, limit: int) -> str:
    if len(value) > limit:
        raise ValueError(f"is longer than {limit} characters")
    if "\0" in value:
        raise ValueError("contains a NUL character")
    return value


def _filled(value: str, limit: int) -> str:
    if not value.strip():
        raise ValueError("is empty")
    return _text(value, limit)


def identifier(value: str | int) -> str:
    return _filled(str(value), MAX_NAME)


def _optional_name(value: str | int) -> str | None:
    return _text(str(value), MAX_NAME) if str(value).strip() else None


def _parse_time(value: str) -> datetime:
    padded = value
    if found := _YEAR_FIRST.match(value):
        year, month, day, space = found.groups()
        padded = f"{year}-{month.zfill(2)}-{day.zfill(2)}{' 0' if space else ''}"
        padded += value[found.end() :]
    try:
        return datetime.fromisoformat(padded)
    except ValueError:
        raise ValueError(
            f"is {value[:40]!r}: write a real date with the year first, as in 2026-05-31"
        ) from None


def moment(value: str | float | datetime) -> datetime:
    if isinstance(value, str):
        value = float(value) if _EPOCH.fullmatch(value) else _parse_time(value.strip())
    if isinstance(value, datetime):
        seconds = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    else:
        seconds = value / 1000 if value >= _FIRST_MILLISECONDS else value
    if not seconds <= time.time() + MAX_SECONDS_AHEAD:
        raise ValueError("is more than a year ahead")
    return datetime.fromtimestamp(seconds, UTC)


def day(value: str | date) -> date | None:
    if isinstance(value, date):
        return value
    return _parse_time(value.strip()).date() if value.strip() else None


def category_paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    levels = ([level.strip() for level in _text(path, 1_000).split(">")] for path in paths)
    return tuple(dict.fromkeys(">".join(filter(None, path)) for path in levels if any(path)))


def _attributes(values: dict[str, float | str | bool | None]) -> dict[str, float | str]:
    kept: dict[str, float | str] = {}
    for name, value in sorted(values.items()):
        if isinstance(value, bool):
            value = str(value).lower()
        if isinstance(value, float) and not abs(value) < 1e30:
            raise ValueError(f"has {name[:40]!r} = {value}, which is beyond ±1e30")
        if value is not None and value != "":
            kept[_text(name, MAX_NAME)] = _text(value, MAX_PROSE) if type(value) is str else value
    return kept


def _published(limit: int, filled: bool = False) -> Meta:
    """For the JSON Schema alone: `Clean` checks the same, with a clearer message."""
    return Meta(extra_json_schema={"maxLength": limit} | ({"pattern": r"\S"} if filled else {}))


_WHEN = Meta(description="ISO 8601 (UTC if it names no zone), or epoch seconds or milliseconds")

# A type checker sees what is kept; the decoder sees what is accepted.
if TYPE_CHECKING:
    Id = str
    Name = str | None
    Moment = datetime
    OptionalMoment = datetime | None
    Day = date | None
    Attributes = dict[str, float | str]
else:
    Id = Annotated[str | int, _published(MAX_NAME, filled=True), Clean(identifier)]
    Name = Annotated[str | int | None, _published(MAX_NAME), Clean(_optional_name)]
    Moment = Annotated[str | float, _WHEN, Clean(moment)]
    OptionalMoment = Annotated[str | float | None, _WHEN, Clean(moment)]
    Day = Annotated[str | None, Meta(description="A date, as in 2026-05-31"), Clean(day)]
    Attributes = Annotated[
        dict[str, float | str | bool | None], Meta(max_length=MAX_ENTRIES), Clean(_attributes)
    ]

Prose = Annotated[str, _published(MAX_PROSE), Clean(partial(_text, limit=MAX_PROSE))]
QuestionText = Annotated[
    str, _published(MAX_QUESTION, filled=True), Clean(partial(_filled, limit=MAX_QUESTION))
]
AnswerText = Annotated[
    str, _published(MAX_PROSE, filled=True), Clean(partial(_filled, limit=MAX_PROSE))
]
Categories = Annotated[tuple[str, ...], Meta(max_length=MAX_ENTRIES), Clean(category_paths)]
Nutrient = Annotated[float, Meta(ge=0, le=1e6)] | None  # mg/kg
OrganicMatter = Annotated[float, Meta(ge=0, le=1000)] | None  # g/kg
Ph = Annotated[float, Meta(ge=0, le=14)] | None
Diameter = Annotated[float, Meta(gt=0, le=1500)] | None  # cm
Height = Annotated[float, Meta(gt=0, le=130)] | None  # m
