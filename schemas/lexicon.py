"""A row of a lexicon: one thing, and all the names that questions give it."""

import re
from pathlib import Path

from schemas.errors import FileError
from schemas.events import Event
from schemas.fields import Id, Prose
from schemas.files import read_all
from schemas.options import NO_OPTIONS, TableOptions

THINGS = (
    *("crop", "disease", "pest", "weed", "pesticide", "nutrient"),
    *("stage", "variety", "place", "practice"),
)
OPPOSED = ("contrast", "part", "symptom", "weather", "site", "product", "unit")
WORDS = ("asks", "action", "word")
_CATEGORIES = (*THINGS, *OPPOSED, *WORDS, "filler", "phrase")

MAX_NAMES = 100_000
MAX_LENGTH = 40
_SEPARATORS = re.compile(r"[\s|,，、;；/]+")


class Entry(Event, tag="term", kw_only=True):
    """The name of a `phrase` is the terms that its synonyms stand for, joined by `+`."""

    category: Id
    name: Id
    synonyms: Prose = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.category = self.category.strip().lower()
        if self.category not in _CATEGORIES:
            raise ValueError(f"`category` must be one of {', '.join(_CATEGORIES)}")
        if long := [name for name in self.names() if len(name) > MAX_LENGTH]:
            raise ValueError(f"{long[0][:MAX_LENGTH]}… is longer than {MAX_LENGTH} characters")

    def names(self) -> list[str]:
        return [self.name, *filter(None, _SEPARATORS.split(self.synonyms))]


def read_lexicon(path: Path, options: TableOptions = NO_OPTIONS) -> list[Entry]:
    entries, names = [], 0
    for entry in read_all(path, Entry, options):
        if (names := names + len(entry.names())) > MAX_NAMES:
            raise FileError(f"{path.name} has more than {MAX_NAMES:,} names")
        entries.append(entry)
    if not entries:
        raise FileError(f"{path.name} has no terms")
    return entries
