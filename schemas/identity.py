"""The id of a file's reading that has none."""

from collections import Counter

from schemas.decoding import Entry
from schemas.events import Reading, fingerprint

_LONGEST_SAMPLE = 200


class ReadingIds:
    """A reading is known by its content and its count among equal ones in its file.

    A sample's or a tree's number stands before that, and never alone: other plots, years and files
    have the same numbers, and a reading replaces any other of its id.
    """

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def name(self, entry: Entry, sample: str = "") -> Entry:
        if isinstance(reading := entry.event, Reading) and reading.reading_id is None:
            content = fingerprint(reading)
            if sample := sample[:_LONGEST_SAMPLE].replace("\0", ""):
                content = f"{sample}@{content}"
            self._seen[content] += 1
            reading.reading_id = reading.event_id or f"{content}-{self._seen[content]}"
        return entry
