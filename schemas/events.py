"""Every event, declared once. Decoding, validation and table reading derive from these classes."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_type_hints

import msgspec

from schemas.fields import (
    AnswerText,
    Attributes,
    Categories,
    Clean,
    Day,
    Diameter,
    Height,
    Id,
    Moment,
    Name,
    Nutrient,
    OptionalMoment,
    OrganicMatter,
    Ph,
    Prose,
    QuestionText,
)

SOIL_NUMBERS = ("nitrogen", "phosphorus", "potassium", "organic_matter", "ph")
SOIL_CLASSES = ("soil_type", "land_type", "previous_crop")
MEASUREMENTS = (*SOIL_NUMBERS, *SOIL_CLASSES, "dbh_cm")
OUTCOMES = ("crop", "height_m")
NUMBERS = (*SOIL_NUMBERS, "dbh_cm", "height_m")


def fingerprint(*parts: object) -> str:
    """A stable id for something that is known by its content. Stored ids depend on this form."""
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=16).hexdigest()


class Event(
    msgspec.Struct, tag_field="type", tag=str.lower, kw_only=True, omit_defaults=True, gc=False
):
    event_id: Name = None
    timestamp: OptionalMoment = None

    def __post_init__(self) -> None:
        for name, clean in _cleaners(type(self)):
            if (value := getattr(self, name)) is not None:
                try:
                    setattr(self, name, clean(value))
                except (ValueError, OverflowError, OSError) as error:
                    raise ValueError(f"`{name}` {error}") from None

    @property
    def key(self) -> str:
        """What the event is about: its Kafka key, and for most kinds its row in PostgreSQL."""
        raise NotImplementedError

    @classmethod
    def kind(cls) -> str:
        return str(cls.__struct_config__.tag)


@cache
def _cleaners(kind: type[Event]) -> list[tuple[str, Callable[[Any], Any]]]:
    return [
        (name, mark.apply)
        for name, hint in get_type_hints(kind, include_extras=True).items()
        for mark in getattr(hint, "__metadata__", ())
        if isinstance(mark, Clean)
    ]


class _UserEvent(Event, kw_only=True):
    user_id: Id
    timestamp: Moment

    @property
    def key(self) -> str:
        return self.user_id


class Click(_UserEvent, kw_only=True):
    item_id: Id
    recommendation_id: Name = None

    def identity(self) -> str:
        return self.event_id or fingerprint(self.user_id, self.item_id, self.timestamp)


class Forget(_UserEvent, kw_only=True):
    """Erases what the user did up to `timestamp`."""


class Item(Event, kw_only=True):
    item_id: Id
    title: Prose
    description: Prose = ""
    categories: Categories = ()
    start_date: Day = None
    end_date: Day = None
    withdrawn: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start_date and self.end_date and self.end_date < self.start_date:
            raise ValueError("`end_date` is before `start_date`")

    @property
    def key(self) -> str:
        return self.item_id


class _QuestionEvent(Event, kw_only=True):
    question_id: Id

    @property
    def key(self) -> str:
        return self.question_id


class Question(_QuestionEvent, kw_only=True):
    text: QuestionText
    user_id: Name = None
    withdrawn: bool = False


class Answer(_QuestionEvent, kw_only=True):
    text: AnswerText


class TextPair(Event, tag="pair", kw_only=True):
    """Two questions to compare, as `score` takes them."""

    text_a: QuestionText
    text_b: QuestionText

    @property
    def key(self) -> str:
        return fingerprint(*sorted((self.text_a, self.text_b)))


class Pair(TextPair, tag="pair", kw_only=True):
    label: Literal[0, 1]  # 1 = the same question


class Reading(Event, kw_only=True):
    reading_id: Name = None
    plot_id: Name = None
    nitrogen: Nutrient = None
    phosphorus: Nutrient = None
    potassium: Nutrient = None
    organic_matter: OrganicMatter = None
    ph: Ph = None
    soil_type: Name = None
    land_type: Name = None
    previous_crop: Name = None
    dbh_cm: Diameter = None
    species: Name = None
    crop: Name = None
    height_m: Height = None
    attributes: Attributes = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.is_measured or self.attributes or self.species or self._has(OUTCOMES)):
            raise ValueError(f"a reading needs one of {', '.join(MEASUREMENTS + OUTCOMES)}")

    @property
    def key(self) -> str:
        return self.reading_id or ""  # set by whoever decodes a reading that has none

    @property
    def is_soil(self) -> bool:
        """Also true of a soil table's row in which only the further columns are filled."""
        return self._has(SOIL_NUMBERS + SOIL_CLASSES) or (
            bool(self.attributes) and not self._has(("dbh_cm", "species", "height_m"))
        )

    @property
    def calibrates(self) -> bool:
        """It is a measured tree of some plot."""
        return bool(self.plot_id and self.dbh_cm and self.height_m)

    @property
    def is_measured(self) -> bool:
        return self._has(MEASUREMENTS)

    def _has(self, names: tuple[str, ...]) -> bool:
        for name in names:  # noqa: SIM110, since a generator costs three times as much
            if getattr(self, name) is not None:
                return True
        return False


KINDS: dict[str, type[Event]] = {
    kind.kind(): kind for kind in (Click, Forget, Item, Question, Answer, Pair, Reading)
}
