"""Tree height, after Xu Qigang et al.'s activation function based on the Richards equation.

Where the paper is silent, its variant has five hidden layers of 32 and stops early, and both
variants get a 90% interval from their errors on trees that they have not seen. The default departs
from it:
- The network gives the curve's parameters, from species and attributes, and never sees the
  diameter. So every curve starts at 1.3 m, rises and levels off, at a height of its own.
- A plot's measured trees adjust its curves, with no training.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
import torch

from models.base import Floats, Split, TrainedModel, errors_of_the_mean, hold_out
from models.columns import Columns, Row, Table
from models.gpu import Rows
from models.height import features, published
from models.height.curve import BREAST_HEIGHT_M, Curve
from models.height.network import Network, Trees, partly_known, train
from models.height.paper import network as paper
from models.members import Mask, unseen_rows
from models.training import Run
from schemas.events import Reading
from schemas.folding import level
from schemas.results import Flag

Data = Split[Reading]


class Spec(msgspec.Struct):
    curve: Curve
    typical_cm: float
    range_cm: tuple[float, float]  # of the diameters that it learned from
    columns: Columns | None  # the paper's network has none
    # For an unmeasured plot and for others, in standard deviations; for the paper's, in heights.
    intervals: list[tuple[float, float]] = []


class Estimate(NamedTuple):
    height_m: float
    low_m: float
    high_m: float
    plot_trees: int  # the other measured trees that adjusted it
    flags: list[Flag]


class _Stand(NamedTuple):
    """The trees that are asked about, and after them any others whose heights are known."""

    rows: list[Row]
    table: Table
    trees: Trees
    known: Mask


class Model(TrainedModel[Data, Spec]):
    spec_type = Spec
    loss_name = "squared error in m²"
    baseline_name = "the mean height"
    network: Network | paper.Network

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        if columns := spec.columns:
            self.network = Network(spec.curve, spec.typical_cm, len(columns.numbers), columns.sizes)
        else:
            self.network = paper.Network(spec.curve, spec.typical_cm)
        self.network.to(device)

    @classmethod
    def split(cls, readings: Iterable[Reading]) -> Data:
        measured = (reading for reading in readings if reading.dbh_cm and reading.height_m)
        return hold_out(measured, lambda each: each.key, "readings with `dbh_cm` and `height_m`")

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self:
        rng, readings = run.start(), data.train + data.held_out
        training = features.sizes(data.train)
        learned = [each.dbh_cm or 0 for each in (data.train if variant == "paper" else readings)]
        columns = None if variant == "paper" else Columns.fit(features.rows(readings), ["species"])
        curve, typical_cm = features.fit_curve(*training), float(training[0].mean())
        model = cls(Spec(curve, typical_cm, (min(learned), max(learned)), columns), run.device)

        if isinstance(model.network, paper.Network):
            dbh_cm, height_m = held_out = features.sizes(data.held_out)
            paper.train(model.network, training, held_out, rng, run)
            errors: list[Floats] = [height_m / model.network.heights(dbh_cm) - 1]
        else:
            trees = model._stand(readings, readings).trees
            held = np.arange(len(readings)) >= len(data.train)
            unseen = unseen_rows([each.plot_id for each in readings], held, rng)
            train(model.network, trees, unseen, rng, run)
            errors = []
            for known in (np.zeros_like(held), partly_known(trees.plots, rng)):
                height, deviation = model.network.estimate(trees, known)
                errors.append(((trees.height_m - height) / deviation)[unseen])
        for each in errors:
            # "weibull" places the quantiles where a new tree falls between them nine times in ten.
            low, high = np.quantile(each, [0.05, 0.95], method="weibull").tolist()
            model.spec.intervals.append((min(low, 0.0), max(high, 0.0)))
        return model

    @property
    def left_out(self) -> list[str]:
        return self.spec.columns.ids if self.spec.columns else []

    def lacks_published_species(self) -> bool:
        """It learned from trees that name their species, and not from the paper's."""
        known = self.spec.columns.classes.get("species") if self.spec.columns else None
        return known is not None and level(published.SPECIES) not in known

    def predict(self, readings: Sequence[Reading], known: Sequence[Reading] = ()) -> list[Estimate]:
        """The `known` trees adjust their plots. No tree's own height has a say in its estimate."""
        count = len(readings)
        if isinstance(self.network, paper.Network):
            height = scale = self.network.heights(features.sizes(readings)[0]).astype(float)
            others, flags = [0] * count, [list[Flag]() for _ in readings]
        else:
            assert self.spec.columns
            rows, table, trees, mask = self._stand(readings, known)
            height, scale = self.network.estimate(trees, mask).mean(1)[:, :count]
            others = (np.bincount(trees.plots, mask)[trees.plots] - mask).astype(int).tolist()
            flags = self.spec.columns.flags("height", rows[:count], table.take(np.arange(count)))
            for row, flag in features.strays(readings, known):
                flags[row].append(flag)
        for reading, found in zip(readings, flags, strict=True):
            found += published.beyond(reading.dbh_cm or 0, self.spec.range_cm)
        steps = np.array([(0, *each) for each in self.spec.intervals])[np.sign(others[:count])]
        figures = height[:, None] + scale[:, None] * steps
        return list(
            map(Estimate, *figures.clip(min=BREAST_HEIGHT_M).round(2).T.tolist(), others, flags)
        )

    def losses(self, data: Data) -> Floats:
        dbh_cm, height_m = features.sizes(data.held_out)
        if isinstance(self.network, paper.Network):
            return (self.network.heights(dbh_cm) - height_m) ** 2
        stand = self._stand(data.held_out, data.train)
        witnessed = self.network.estimate(stand.trees, stand.known)[0, 0, : len(height_m)]
        errors: Floats = (witnessed - height_m) ** 2
        return errors

    @classmethod
    def baseline_losses(cls, data: Data) -> Floats:
        mean = features.sizes(data.train)[1].mean()
        errors: Floats = (mean - features.sizes(data.held_out)[1]) ** 2
        return errors

    @classmethod
    def local_losses(cls, data: Data, rows: Rows) -> Floats:
        return errors_of_the_mean(features.sizes(data.held_out)[1][rows])

    def _stand(self, asked: Sequence[Reading], known: Sequence[Reading]) -> _Stand:
        assert self.spec.columns
        keys, known_keys = {each.key for each in asked}, {each.key for each in known}
        readings = [*asked, *(each for each in known if each.key not in keys)]
        mask = np.array([each.key in known_keys and bool(each.height_m) for each in readings])
        rows = features.with_stands(readings, mask)
        table = self.spec.columns.table(rows)
        return _Stand(rows, table, features.trees(readings, rows, self.spec.columns, table), mask)
