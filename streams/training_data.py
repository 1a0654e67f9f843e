"""Stored events as each model's training and held-out data."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.base import model_class
from models.recommender.ranking import last_discovery
from store import clicks, extents, lexicon, records
from store.clicks import Visit
from store.database import Connection
from store.extents import Extent
from streams.sequences import without_repeats

_OUTCOME_OF = {"crop": "crop", "height": "height_m"}


class Stored(NamedTuple):
    data: Any
    marks: NDArray[np.int64]  # of the held-out rows: see `Extent`


def read(
    connection: Connection, name: str, learned: Extent | None = None, floor: int = 0
) -> Stored:
    """A recommender that has `learned` so much has seen no held-out click.

    Readings up to the mark `floor` are left out.
    """
    kind = model_class(name)
    if name == "recommender":
        items = list(records.items.all(connection))
        histories, last = _histories(connection, {item.item_id for item in items})
        marks, unlearned = {user: mark for user, (_, mark) in last.items()}, None
        if learned:
            # Clicks that waited for their item are as new as that.
            new = extents.new_items(connection, learned)
            marks |= {user: n + learned.mark for user, (item, n) in last.items() if item in new}
            unlearned = {user for user, mark in marks.items() if mark > learned.mark}
        data = kind.split(items, histories, unlearned)
    elif name == "questions":
        marks = extents.marks(connection, name)
        pairs, asked = list(records.pairs.all(connection)), list(records.questions.all(connection))
        data = kind.split(pairs, asked, lexicon.read(connection))
    else:
        marks = extents.marks(connection, name)
        readings = list(records.readings.all(connection, having=_OUTCOME_OF[name]))
        data = kind.split(
            [each for each in readings if not floor or marks.get(each.key, 0) > floor]
        )
    return Stored(data, np.array([marks.get(key, 0) for key in data.keys], dtype=np.int64))


def click_log(connection: Connection) -> list[tuple[str, list[Visit]]]:
    """Each user's whole sequence, with times."""
    return [(user, list(_sequence(visits))) for user, visits, _ in clicks.all_visits(connection)]


def _sequence(visits: list[Visit]) -> Iterator[Visit]:
    """Equal ids share one string."""
    return ((sys.intern(item_id), when) for item_id, when in without_repeats(visits, {}))


def _histories(
    connection: Connection, known: set[str]
) -> tuple[list[tuple[str, list[str]]], dict[str, tuple[str, int]]]:
    """And each user's last discovery, with the mark at which it was first stored."""
    histories, last = [], {}
    for user, visits, arrivals in clicks.all_visits(connection):
        history = [item_id for item_id, _ in _sequence(visits) if item_id in known]
        histories.append((user, history))
        if history:
            found = history[last_discovery(history)]
            numbers = (n for (item, _), n in zip(visits, arrivals, strict=True) if item == found)
            last[user] = found, min(numbers)
    return histories, last
