"""SWD, after Wei Boshi and Lu Tao's crop recommendation with a wide and deep model of soil data.

Where the paper is silent, both variants take a reading's attributes as inputs too, and use dropout.
The paper variant stops early on held-out rows, which SMOTE never sees. The default departs from it:
- Six smaller networks, with embedded numbers and more crosses, are blended with two forests.
- A gap is a gap, and not the mean.
- No SMOTE, which makes rare crops seem as likely as common ones, and no de-duplication, which does
  the same where readings are coarse.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from models.base import Floats, Split, TrainedModel, hold_out
from models.columns import Columns, Row, Table, given
from models.crop.blend import Blend, Ranked
from models.crop.features import Encoding
from models.crop.paper import features as paper
from models.crop.paper import network as paper_network
from models.gpu import Rows
from models.members import FOLDS, numbered, unseen_rows
from models.training import Run
from schemas.errors import TooLittleData
from schemas.events import SOIL_CLASSES, SOIL_NUMBERS, Reading
from schemas.folding import level
from schemas.results import CropChance, Driver, Flag

Data = Split[Reading]

_MOST_CROPS = 300
_DRIVERS = 3
_LEAST_EFFECT = 0.02


class Spec(msgspec.Struct):
    crops: list[str]
    columns: Columns
    encoding: Encoding | paper.Encoding
    nodes: int = 0  # of the forests


class Ranking(NamedTuple):
    crops: list[CropChance]  # every known one, best first
    drivers: list[Driver]
    flags: list[Flag]
    informed: bool  # by any input that the model knows


class Model(TrainedModel[Data, Spec]):
    spec_type = Spec
    loss_name = "log loss"
    baseline_name = "crop frequencies"
    network: Blend | paper_network.Network

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        columns, encoding, crops = spec.columns, spec.encoding, len(spec.crops)
        if isinstance(encoding, Encoding):
            self.network = Blend(encoding.layout(columns), crops, spec.nodes)
        else:
            shape = len(columns.numbers), columns.sizes, len(encoding.wide)
            self.network = paper_network.Network(*shape, crops)
        self.network.to(device)

    @classmethod
    def split(cls, readings: Iterable[Reading]) -> Data:
        labelled = [reading for reading in readings if reading.crop and reading.is_soil]
        ranked = dict(Counter(level(each.crop or "") for each in labelled).most_common(_MOST_CROPS))
        labelled = [each for each in labelled if level(each.crop or "") in ranked]
        data = hold_out(labelled, lambda reading: reading.key, "soil readings with a `crop`")
        if len(crops_of(data.train)) < 2:
            raise TooLittleData("the soil readings name only one crop")
        return data

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self:
        rng, readings = run.start(), data.train + data.held_out
        rows, crops = soil_rows(readings), crops_of(readings)
        columns = Columns.fit(rows[: len(data.train)] if variant == "paper" else rows, SOIL_CLASSES)
        if not columns.names:
            raise TooLittleData("no soil field has a value that could be learned from")
        table, labels = columns.table(rows), labels_of(readings, crops)
        held_out = np.arange(len(rows)) >= len(data.train)

        if variant == "paper":
            recipe = paper.Encoding.fit(columns, table.take(~held_out))
            model = cls(Spec(crops, columns, recipe), run.device)
            assert isinstance(model.network, paper_network.Network)
            distinct = paper.deduplicate(recipe.filled(table.take(~held_out)), labels[~held_out])
            balanced, their_labels = paper.oversample(*distinct, run.seed)
            paper_network.train(
                model.network,
                (recipe.inputs(columns, balanced), their_labels),
                (recipe.inputs(columns, table.take(held_out)), labels[held_out]),
                rng,
                run,
            )
            return model

        encoding = Encoding.fit(columns, table, len(crops))
        model = cls(Spec(crops, columns, encoding), run.device)
        assert isinstance(model.network, Blend)
        unseen = unseen_rows(_places(readings, labels), held_out, rng)
        model.network.learn(encoding.inputs(columns, table), labels, unseen, rng, run)
        model.spec.nodes = len(model.network.forests.shares)
        return model

    @property
    def left_out(self) -> list[str]:
        return self.spec.columns.ids

    def predict(self, readings: Sequence[Reading]) -> list[Ranking]:
        rows, columns = soil_rows(readings), self.spec.columns
        table = columns.table(rows)
        chances, effects = self._rank(table)
        present = np.hstack([~np.isnan(table.numbers), table.classes > 0])
        effects = (effects * present).astype(float).round(2)
        crops, names = self.spec.crops, columns.names
        return [
            Ranking(
                [CropChance(crops[n], chance[n]) for n in order],
                [
                    Driver(names[n], row[names[n]], effect[n])
                    for n in strongest
                    if effect[n] >= _LEAST_EFFECT
                ],
                flags,
                informed,
            )
            for row, chance, order, effect, strongest, flags, informed in zip(
                rows,
                chances.astype(float).round(6).tolist(),
                np.argsort(-chances, kind="stable").tolist(),
                effects.tolist(),
                np.argsort(-effects, kind="stable")[:, :_DRIVERS].tolist(),
                columns.flags("crop", rows, table),
                present.sum(1).astype(bool).tolist(),
                strict=True,
            )
        ]

    def chances(self, readings: Sequence[Reading]) -> Floats:
        return self._rank(self.spec.columns.table(soil_rows(readings))).chances

    def losses(self, data: Data) -> Floats:
        columns, encoding = self.spec.columns, self.spec.encoding
        table = columns.table(soil_rows(data.held_out))
        if isinstance(self.network, Blend) and isinstance(encoding, Encoding):
            chances = self.network.witnessed(encoding.inputs(columns, table))
        else:
            chances = self._rank(table).chances
        return log_losses(chances, labels_of(data.held_out, self.spec.crops))

    @classmethod
    def baseline_losses(cls, data: Data) -> Floats:
        crops = crops_of(data.train + data.held_out)
        shares = frequencies(labels_of(data.train, crops), len(crops), len(data.held_out))
        return log_losses(shares, labels_of(data.held_out, crops))

    @classmethod
    def local_losses(cls, data: Data, rows: Rows) -> Floats:
        labels = numbered(level(data.held_out[row].crop or "") for row in rows)
        others = np.bincount(labels)[labels] - 1
        losses: Floats = -np.log((others + 0.5) / (len(labels) - 1 + (labels.max() + 1) / 2))
        return losses

    def _rank(self, table: Table) -> Ranked:
        columns, encoding = self.spec.columns, self.spec.encoding
        if isinstance(self.network, Blend):
            assert isinstance(encoding, Encoding)
            return self.network.rank(encoding.inputs(columns, table))
        assert isinstance(encoding, paper.Encoding)
        chances = self.network.probabilities(encoding.inputs(columns, table))
        return Ranked(chances, np.zeros((len(chances), len(columns.names)), dtype=np.float32))


def _places(readings: Sequence[Reading], labels: NDArray[np.int64]) -> list[str | None]:
    """Plots to leave out whole. A crop that grows in only a few must stay with every member."""
    plots = numbered(each.plot_id for each in readings)
    spread = np.bincount(np.unique(np.column_stack([labels, plots]), axis=0)[:, 0])[labels]
    return [each.plot_id if n >= FOLDS else None for each, n in zip(readings, spread, strict=True)]


def soil_rows(readings: Sequence[Reading]) -> list[Row]:
    return [given(reading, SOIL_NUMBERS + SOIL_CLASSES) for reading in readings]


def crops_of(readings: Sequence[Reading]) -> list[str]:
    """Each crop once, in its commonest spelling: Wheat and wheat are one, as are 小麥 and 小麦."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for reading in readings:
        spellings[level(reading.crop or "")][(reading.crop or "").strip()] += 1
    return [spellings[crop].most_common(1)[0][0] for crop in sorted(spellings)]


def labels_of(readings: Sequence[Reading], crops: list[str]) -> NDArray[np.int64]:
    """Places in `crops`, and -1 for another crop."""
    places = {level(crop): place for place, crop in enumerate(crops)}
    return np.array([places.get(level(each.crop or ""), -1) for each in readings], dtype=np.int64)


def frequencies(labels: NDArray[np.int64], crops: int, rows: int) -> Floats:
    counts = np.bincount(labels, minlength=crops) + 1
    return np.tile(counts / counts.sum(), (rows, 1))


def log_losses(chances: Floats, labels: NDArray[np.int64]) -> Floats:
    right = np.where(labels >= 0, chances[np.arange(len(labels)), labels], 0)
    losses: Floats = -np.log(np.maximum(right, 1e-6))
    return losses
