"""Tree height, after Xu Qigang et al.'s activation function based on the Richards equation.

Where the paper is silent or we depart from it:
- Five hidden layers of 32, and early stopping within its 1,000 epochs.
- A 90% interval from the ratios of measured to predicted height on held-out trees.
- The paper's network may let height fall as the diameter grows. The default variant's cannot, and
  it follows the curve's shape beyond the diameters that it learned from.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
import torch

from models.base import Floats, Split, TrainedModel, hold_out
from models.height.features import diameters, fit_curve, trees
from models.height.network import BREAST_HEIGHT_M, Curve, Network, train
from models.training import Run
from schemas.events import Reading

Data = Split[Reading]


class Spec(msgspec.Struct):
    curve: Curve
    typical_cm: float
    range_cm: tuple[float, float]  # of the diameters that it learned from
    rising: bool
    low_ratio: float = 1.0
    high_ratio: float = 1.0


class Estimate(NamedTuple):
    height_m: float
    low_m: float
    high_m: float


class Model(TrainedModel[Data, Spec]):
    spec_type = Spec
    loss_name = "squared error in m²"
    baseline_name = "the mean height"
    network: Network

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        self.network = Network(spec.curve, spec.typical_cm, spec.range_cm, spec.rising).to(device)

    @classmethod
    def split(cls, readings: Iterable[Reading]) -> Data:
        measured = (reading for reading in readings if reading.dbh_cm and reading.height_m)
        return hold_out(measured, lambda each: each.key, "readings with `dbh_cm` and `height_m`")

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self:
        training, held_out = trees(data.train), trees(data.held_out)
        rng = run.start()
        typical, low, high = (float(f(training[0])) for f in (np.mean, np.min, np.max))
        spec = Spec(fit_curve(*training), typical, (low, high), rising=variant != "paper")
        model = cls(spec, run.device)
        train(model.network, training, held_out, rng, run)
        ratios = held_out[1] / model.network.heights(held_out[0])
        # "weibull" places the quantiles where a new tree falls between them nine times in ten.
        low, high = np.quantile(ratios, [0.05, 0.95], method="weibull").tolist()
        spec.low_ratio, spec.high_ratio = min(low, 1.0), max(high, 1.0)
        return model

    def predict(self, readings: Sequence[Reading]) -> list[Estimate]:
        heights = self.network.heights(diameters(readings)).astype(float)
        table = np.outer(heights, [1, self.spec.low_ratio, self.spec.high_ratio])
        return [Estimate(*row) for row in table.clip(min=BREAST_HEIGHT_M).round(2).tolist()]

    def losses(self, data: Data) -> Floats:
        dbh_cm, height_m = trees(data.held_out)
        return (self.network.heights(dbh_cm) - height_m) ** 2

    @classmethod
    def baseline_losses(cls, data: Data) -> Floats:
        errors: Floats = (trees(data.train)[1].mean() - trees(data.held_out)[1]) ** 2
        return errors
