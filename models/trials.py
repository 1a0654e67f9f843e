"""Splits of the readings on which `evaluate` trains and tests a model beside its baselines."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray

from models.base import Split, draw, require
from models.columns import Columns, Table
from models.members import FOLDS, Spread
from schemas.errors import RequestError, TooLittleData
from schemas.events import Reading
from schemas.folding import level
from schemas.headers import attribute_name

_TESTED = 0.2
_MOST_ROWS = 100_000


def with_places(readings: Sequence[Reading], attribute: str) -> list[tuple[Reading, str | None]]:
    """Each reading without that attribute, and its value."""
    wanted, found = attribute_name(attribute), list[tuple[Reading, str | None]]()
    for each in readings:
        rest = {k: v for k, v in each.attributes.items() if attribute_name(k) != wanted}
        place = next((level(str(v)) for k, v in each.attributes.items() if k not in rest), None)
        found.append((replace(each, attributes=rest), place))
    if not any(place for _, place in found):
        raise RequestError(f"no labelled reading has the attribute {attribute!r}")
    return found


def split(placed: Sequence[tuple[Reading, str | None]], by_place: bool) -> Split[Reading]:
    """About a fifth is tested on. The draws differ from the gate's, which training makes again."""
    groups = [place if by_place else each.key for each, place in placed]
    counts = Counter(filter(None, groups))
    if by_place and len(counts) < FOLDS:
        raise TooLittleData(
            f"the readings name {len(counts)} places, where it takes {FOLDS}: give them a "
            "`plot_id`, or name an attribute with --place"
        )
    order = sorted(counts, key=lambda group: draw(f"trial {group}"))
    running = np.cumsum([counts[group] for group in order])
    tested = {*order[: 1 + np.abs(running - _TESTED * running[-1]).argmin()]}
    found: Split[Reading] = Split([], [])
    for (each, _), group in zip(placed, groups, strict=True):
        (found.held_out if group in tested else found.train).append(each)
    require(found, "labelled readings")
    return found


def sampled(count: int, most: int = _MOST_ROWS) -> NDArray[np.intp]:
    """Row numbers, as many as a baseline learns from in good time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def dense(columns: Columns, table: Table) -> NDArray[np.float32]:
    """For scikit-learn: normal scores, marks for gaps, and a column for each class."""
    spread = Spread(len(columns.numbers), columns.sizes)
    values = spread(*map(torch.from_numpy, (columns.ranks(table.numbers), table.classes)))
    return np.asarray(values.numpy())
