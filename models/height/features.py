"""Tree readings as arrays, and the one Richards curve that fits them best."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray

from models.columns import Columns, Row, Table, given
from models.height import published
from models.height.curve import BREAST_HEIGHT_M, TALLEST_M, Curve
from models.height.network import Trees
from models.members import Mask, numbered
from schemas.events import Reading
from schemas.folding import level
from schemas.results import Flag

_STRAY = 2.5


def sizes(readings: Sequence[Reading]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Diameters, and heights or NaN."""
    found = np.array([(each.dbh_cm, each.height_m) for each in readings], dtype=np.float32)
    return found[:, 0].copy(), found[:, 1].copy()


def rows(readings: Sequence[Reading]) -> list[Row]:
    found = [given(each, ["species"]) for each in readings]
    for row in compress(found, map(published.covers, readings)):
        row["species"] = published.SPECIES
    return found


def with_stands(readings: Sequence[Reading], known: Mask) -> list[Row]:
    """Rows in which a gap has the value that all the known trees of the plot agree on, if any."""
    own, plots = rows(readings), defaultdict(list)
    for row, reading in compress(zip(own, readings, strict=True), known):
        plots[reading.plot_id].append(row.items())
    stands: dict[str | None, Row] = {
        plot: dict(set(trees[0]).intersection(*trees[1:]))
        for plot, trees in plots.items()
        if plot and len(trees) > 1
    }
    return [stands.get(each.plot_id, {}) | row for row, each in zip(own, readings, strict=True)]


def strays(readings: Sequence[Reading], known: Sequence[Reading]) -> Iterator[tuple[int, Flag]]:
    """Trees far thicker or thinner than their plot's known ones: two plots may share an id."""
    plots = defaultdict(list)
    for each in known:
        plots[each.plot_id].append(each.dbh_cm or 0)
    ranges = {plot: (min(cm), max(cm)) for plot, cm in plots.items() if plot and len(cm) >= 3}
    for row, each in enumerate(readings):
        dbh_cm, found = each.dbh_cm or 0, ranges.get(each.plot_id or "")
        if found and not found[0] / _STRAY <= dbh_cm <= found[1] * _STRAY:
            yield row, Flag("height", "dbh_cm", dbh_cm, "unlike its plot", found)


def trees(
    readings: Sequence[Reading], rows: Sequence[Row], columns: Columns, table: Table
) -> Trees:
    return Trees(
        *sizes(readings),
        columns.ranks(table.numbers),
        table.classes,
        numbered(each.plot_id for each in readings),
        numbered(level(str(row.get("species", ""))) for row in rows),
    )


def fit_curve(dbh_cm: NDArray[np.float32], height_m: NDArray[np.float32]) -> Curve:
    from scipy.optimize import least_squares  # only training needs it

    x = torch.from_numpy(dbh_cm).double()
    low, high = (0.1, 1e-4, 0.2), (TALLEST_M - BREAST_HEIGHT_M, 10.0, 10.0)
    guess = np.clip([height_m.max(), 1 / np.median(dbh_cm), 1.0], low, high)
    found = least_squares(
        lambda abc: Curve(*abc.tolist())(x).numpy() - height_m,
        guess,
        bounds=(low, high),
        x_scale="jac",
    )
    return Curve(*found.x.tolist())
