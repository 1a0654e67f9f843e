"""The height model beside its rivals, all trained anew on one split."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.preprocessing import TargetEncoder

from models import trials
from models.base import Floats, Split, draw
from models.columns import Columns
from models.height import features
from models.height.curve import BREAST_HEIGHT_M
from models.height.model import Estimate, Model
from models.members import numbered
from models.training import Run
from schemas.events import Reading

_MEASURED = 3  # trees of each new plot
_MIN_TREES = 30  # of a species with a curve of its own
_SHRINKAGE = 2  # trees' worth of a plot that is as the others are
_SPECIES_DRAWN = 4


class Figures(msgspec.Struct):
    method: str
    rmse_m: float
    mae_m: float
    bias_m: float
    coverage: float | None  # of the 90% interval


class Drawn(NamedTuple):
    """A species' tested trees, and its curve in a plot of which nothing is known."""

    species: str
    trees: tuple[Floats, Floats]
    dbh_cm: Floats
    estimates: list[Estimate]


class Outcome(NamedTuple):
    figures: Figures
    measured_m: Floats
    estimated_m: Floats
    curves: list[Drawn]


def evaluate(data: Split[Reading], run: Run, paper: bool) -> Iterator[Outcome]:
    inner, truth = Model.split(data.train), features.sizes(data.held_out)[1]

    def outcome(method: str, heights: Floats, coverage: float | None = None) -> Outcome:
        errors = heights - truth
        spread = (np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), errors.mean())
        rmse, mae, bias = map(float, spread)
        return Outcome(Figures(method, rmse, mae, bias, coverage), truth, heights, [])

    def tested(method: str, model: Model, known: Sequence[Reading]) -> Outcome:
        height, low, high = np.array([each[:3] for each in model.predict(data.held_out, known)]).T
        return outcome(method, height, float(np.mean((low <= truth) & (truth <= high))))

    model = Model.train(inner, "default", run)
    yield tested("default", model, data.train)._replace(curves=_curves(model, data.held_out))
    if few := _of_new_plots(data):
        yield tested(f"default, {_MEASURED} measured in each plot", model, data.train + few)
    if paper:
        yield tested("paper", Model.train(inner, "paper", run), ())
    for method, heights in _rivals(data, run.seed):
        yield outcome(method, heights)


def _of_new_plots(data: Split[Reading]) -> list[Reading]:
    """None, unless all tested plots are new."""
    plots = defaultdict(list)
    for each in sorted(data.held_out, key=lambda each: draw(f"measured {each.key}")):
        if each.plot_id:
            plots[each.plot_id].append(each)
    if any(each.plot_id in plots for each in data.train):
        return []
    return [each for trees in plots.values() for each in trees[:_MEASURED]]


def _rivals(data: Split[Reading], seed: int) -> Iterator[tuple[str, Floats]]:
    readings = data.train + data.held_out
    (dbh_cm, height_m), rows = features.sizes(readings), features.rows(readings)
    learned = np.arange(len(readings)) < len(data.train)

    def fitted(some: NDArray[np.bool_]) -> Floats:
        return features.fit_curve(dbh_cm[some], height_m[some])(torch.from_numpy(dbh_cm)).numpy()

    heights = fitted(learned)
    yield "one curve", heights[~learned]

    columns = Columns.fit(rows[: len(data.train)], ["species"])
    trees = features.trees(readings, rows, columns, table := columns.table(rows))
    for species in np.flatnonzero(np.bincount(trees.species[learned]) >= _MIN_TREES):
        own = trees.species == species
        heights = np.where(own, fitted(own & learned), heights)
    ratios = np.where(learned, np.log(height_m / heights), 0)
    effects = np.bincount(trees.plots, ratios) / (np.bincount(trees.plots, learned) + _SHRINKAGE)
    adjusted = BREAST_HEIGHT_M + (heights - BREAST_HEIGHT_M) * np.exp(effects[trees.plots])
    yield "by species, with a plot effect", adjusted[~learned]

    plots = numbered(each.plot_id or "" for each in readings)[:, None]
    encoder = TargetEncoder(target_type="continuous")
    levels = encoder.fit_transform(plots[learned], ratios[learned])
    levels = np.vstack([levels, encoder.transform(plots[~learned])])
    values = np.column_stack([dbh_cm, levels, trials.dense(columns, table)])
    boosting = HistGradientBoostingRegressor(
        learning_rate=0.04, max_iter=400, min_samples_leaf=10, random_state=seed
    )
    some = trials.sampled(len(data.train))
    yield "gradient boosting", boosting.fit(values[some], height_m[some]).predict(values[~learned])


def _curves(model: Model, tested: Sequence[Reading]) -> list[Drawn]:
    found = []
    for species, _ in Counter(each.species for each in tested).most_common(_SPECIES_DRAWN):
        trees = features.sizes([each for each in tested if each.species == species])
        sweep = np.linspace(0.01, min(1.15 * float(trees[0].max()), 1_500), 60)
        asked = [Reading(dbh_cm=dbh_cm, species=species) for dbh_cm in sweep.tolist()]
        found.append(Drawn(species or "no species", trees, sweep, model.predict(asked)))
    return found
