"""A network that bends the diameter axis, with a frozen Richards curve as its output."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.gpu import at_once, on
from models.training import Run, adam, batches, device_of, fit, in_order, infer

BREAST_HEIGHT_M = 1.3
_WIDTH = 32

Trees = tuple[NDArray[np.float32], NDArray[np.float32]]  # diameters in cm, heights in m


class Curve(NamedTuple):
    """Height = 1.3 + a (1 − e^(−b x))^c."""

    a: float
    b: float
    c: float

    def __call__(self, x: Tensor) -> Tensor:
        grown = (-torch.expm1(-self.b * x)).clamp(min=1e-9)  # at 0 the power has no gradient
        return BREAST_HEIGHT_M + self.a * grown**self.c


class Network(nn.Module):
    """With `rising`, no weight is negative, so height cannot fall as the diameter grows, and
    beyond the diameters in `range_cm` the curve's own shape takes over from the network.
    """

    def __init__(
        self, curve: Curve, typical_cm: float, range_cm: tuple[float, float], rising: bool
    ) -> None:
        super().__init__()
        self.curve, self.typical_cm = curve, typical_cm
        self._trusted_cm = range_cm if rising else (1e-9, torch.inf)
        # Between non-negative weights, only a function that levels off lets the axis bend down.
        inner = nn.Tanh if rising else nn.ReLU
        layers: list[nn.Module] = []
        for activation in (inner, nn.ReLU, nn.Softplus, nn.ReLU, nn.Softplus):
            layers += [nn.Linear(_WIDTH if layers else 1, _WIDTH), activation()]
        self.layers = nn.Sequential(*layers, nn.Linear(_WIDTH, 1, bias=False))
        linear = [layer for layer in self.layers if isinstance(layer, nn.Linear)]
        self._non_negative = linear if rising else linear[-1:]
        for layer in self._non_negative:
            nn.init.uniform_(layer.weight, 0, 2 / layer.in_features)

    def forward(self, dbh_cm: Tensor) -> Tensor:
        inside = dbh_cm.clamp(*self._trusted_cm)
        bent = self.layers((inside / self.typical_cm - 1).unsqueeze(1)).squeeze(1)
        return self.curve(bent * self.typical_cm * (dbh_cm / inside))

    @torch.no_grad()
    def constrain(self) -> None:
        for layer in self._non_negative:
            layer.weight.clamp_(min=0)

    def heights(self, dbh_cm: NDArray[np.float32]) -> NDArray[np.float32]:
        device = device_of(self)
        parts = in_order(len(dbh_cm), at_once(8192, device))
        return infer(lambda rows: self(*on(device, [dbh_cm[rows]])), parts)


def train(
    network: Network, training: Trees, held_out: Trees, rng: np.random.Generator, run: Run
) -> None:
    dbh_cm, height_m = on(run.device, training)
    optimizer = adam(network)
    optimizer.register_step_post_hook(lambda *_: network.constrain())
    steps = -(-len(dbh_cm) // 64)
    fit(
        network,
        [optimizer],
        lambda: batches(np.zeros(len(dbh_cm), dtype=int), 64, rng),
        lambda rows: nn.functional.mse_loss(network(dbh_cm[rows]), height_m[rows]),
        lambda: float(np.mean((network.heights(held_out[0]) - held_out[1]) ** 2)),
        epochs=1000,
        patience=max(5, 1500 // steps),  # about 1,500 steps, however many trees there are
        run=run,
    )
