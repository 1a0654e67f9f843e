"""SWD, after Wei Boshi and Lu Tao's crop recommendation with a wide and deep model of soil data.

Where the paper is silent or we depart from it:
- A reading's attributes are inputs too, as numbers or classes.
- Dropout and early stopping on held-out rows, which SMOTE never sees.
- The default variant leaves out SMOTE, which makes rare crops seem as likely as common ones,
  and de-duplication, which does the same where readings are coarse.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Self

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from models.base import Floats, Split, TrainedModel, hold_out
from models.crop.features import Encoding, deduplicate, oversample
from models.crop.network import Network, train
from models.training import Run
from schemas.errors import TooLittleData
from schemas.events import Reading
from schemas.results import CropChance

Data = Split[Reading]


class Spec(msgspec.Struct):
    crops: list[str]
    encoding: Encoding


class Model(TrainedModel[Data, Spec]):
    spec_type = Spec
    loss_name = "log loss"
    baseline_name = "crop frequencies"
    network: Network

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        encoding = spec.encoding
        sizes = [len(values) for values in encoding.classes.values()]
        network = Network(len(encoding.means), sizes, len(encoding.wide), len(spec.crops))
        self.network = network.to(device)

    @classmethod
    def split(cls, readings: Iterable[Reading]) -> Data:
        labelled = (reading for reading in readings if reading.crop and reading.is_soil)
        data = hold_out(labelled, lambda reading: reading.key, "soil readings with a `crop`")
        if len(_crops(data.train)) < 2:
            raise TooLittleData("the soil readings name only one crop")
        return data

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self:
        rng = run.start()
        encoding = Encoding.fit(data.train)
        # A crop that only held-out rows name is still a known crop, if an improbable one.
        model = cls(Spec(_crops(data.train + data.held_out), encoding), run.device)
        table, crops = encoding.table(data.train), _labels(data.train, model.spec.crops)
        if variant == "paper":
            table, crops = oversample(*deduplicate(table, crops), run.seed)
        held_out = encoding.inputs(encoding.table(data.held_out))
        labels = _labels(data.held_out, model.spec.crops)
        train(model.network, (encoding.inputs(table), crops), (held_out, labels), rng, run)
        return model

    def predict(self, readings: Sequence[Reading]) -> list[list[CropChance]]:
        """Every known crop for each reading, best first."""
        return [
            sorted(map(CropChance, self.spec.crops, row), key=lambda chance: -chance.probability)
            for row in self._probabilities(readings).astype(float).round(6).tolist()
        ]

    def losses(self, data: Data) -> Floats:
        return _log_losses(self._probabilities(data.held_out), data.held_out, self.spec.crops)

    @classmethod
    def baseline_losses(cls, data: Data) -> Floats:
        crops = _crops(data.train + data.held_out)
        counts = np.bincount(_labels(data.train, crops), minlength=len(crops)) + 1
        shares = np.tile(counts / counts.sum(), (len(data.held_out), 1))
        return _log_losses(shares, data.held_out, crops)

    def _probabilities(self, readings: Sequence[Reading]) -> Floats:
        encoding = self.spec.encoding
        return self.network.probabilities(encoding.inputs(encoding.table(readings)))


def _fold(crop: str | None) -> str:
    return (crop or "").strip().casefold()


def _crops(readings: Sequence[Reading]) -> list[str]:
    """Each crop once, in its commonest spelling: Wheat and wheat are one."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for reading in readings:
        spellings[_fold(reading.crop)][(reading.crop or "").strip()] += 1
    return [spellings[crop].most_common(1)[0][0] for crop in sorted(spellings)]


def _labels(readings: Sequence[Reading], crops: list[str]) -> NDArray[np.int64]:
    columns = {_fold(crop): column for column, crop in enumerate(crops)}
    return np.array([columns.get(_fold(reading.crop), -1) for reading in readings], dtype=np.int64)


def _log_losses(probabilities: Floats, readings: Sequence[Reading], crops: list[str]) -> Floats:
    labels = _labels(readings, crops)
    given = np.where(labels >= 0, probabilities[np.arange(len(labels)), labels], 0)
    losses: Floats = -np.log(np.maximum(given, 1e-6))
    return losses
