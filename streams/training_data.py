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
from streams.sequences import without_repeats

_OUTCOME_OF = {"crop": "crop", "height": "height_m"}


class Stored(NamedTuple):
    data: Any
    marks: NDArray[np.int64]  # of the held-out rows: see `Extent`


def read(connection: Connection, name: str, learned_up_to: int | None = None) -> Stored:
    """A recommender that has learned up to that mark has seen no held-out click."""
    kind = model_class(name)
    if name == "recommender":
        items = list(records.items.all(connection))
        histories, marks = _histories(connection, {item.item_id for item in items})
        unlearned = None
        if learned_up_to is not None:
            unlearned = {user for user, mark in marks.items() if mark > learned_up_to}
        data = kind.split(items, histories, unlearned)
    else:
        if name == "questions":
            pairs, asked = list(records.pairs.all(connection)), records.questions.all(connection)
            data = kind.split(pairs, list(asked), lexicon.read(connection))
        else:
            data = kind.split(list(records.readings.all(connection, having=_OUTCOME_OF[name])))
        marks = extents.marks(connection, name)
    return Stored(data, np.array([marks.get(key, 0) for key in data.keys], dtype=np.int64))


def click_log(connection: Connection) -> list[tuple[str, list[Visit]]]:
    """Each user's whole sequence, with times."""
    return [(user, list(_sequence(visits))) for user, visits, _ in clicks.all_visits(connection)]


def _sequence(visits: list[Visit]) -> Iterator[Visit]:
    """Equal ids share one string."""
    return ((sys.intern(item_id), when) for item_id, when in without_repeats(visits, {}))


def _histories(
    connection: Connection, known: set[str]
) -> tuple[list[tuple[str, list[str]]], dict[str, int]]:
    """And for each user, the mark at which their last discovery was first stored."""
    histories, marks = [], {}
    for user, visits, arrivals in clicks.all_visits(connection):
        history = [item_id for item_id, _ in _sequence(visits) if item_id in known]
        histories.append((user, history))
        if history:
            found = history[last_discovery(history)]
            marks[user] = min(n for (i, _), n in zip(visits, arrivals, strict=True) if i == found)
    return histories, marks
