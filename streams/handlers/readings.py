"""Soil and tree readings."""

from collections.abc import Sequence

from msgspec.structs import replace

from schemas.events import Event, Reading
from store import records
from store.database import Connection, lock
from streams.handlers.upserts import unseen, upsert
from streams.scores import Scorer


def handle_readings(connection: Connection, events: Sequence[Event], scorer: Scorer) -> None:
    lock(connection, "scores", shared=True)
    readings = [
        each for each in unseen(connection, "readings", events) if isinstance(each, Reading)
    ]
    added, edited = upsert(connection, records.readings, readings, _combine)
    scorer.refresh(connection, added + edited)


def _combine(earlier: Reading, later: Reading) -> Reading:
    """Measurements are replaced whole. An outcome may come alone, and stays until corrected."""
    if later.is_measured:
        return replace(
            later, crop=later.crop or earlier.crop, height_m=later.height_m or earlier.height_m
        )
    given = {name: value for name in later.__struct_fields__ if (value := getattr(later, name))}
    return replace(earlier, **{**given, "attributes": earlier.attributes | later.attributes})
