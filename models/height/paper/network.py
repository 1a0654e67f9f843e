"""A network that bends the diameter axis, with a frozen Richards curve as its output."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.adam import Adam
from models.gpu import at_once, on
from models.height.curve import Curve
from models.training import Run, batches, device_of, fit, in_order, infer

_WIDTH = 32

Trees = tuple[NDArray[np.float32], NDArray[np.float32]]  # diameters in cm, heights in m


class Network(nn.Module):
    def __init__(self, curve: Curve, typical_cm: float) -> None:
        super().__init__()
        self.curve, self.typical_cm = curve, typical_cm
        layers: list[nn.Module] = []
        for activation in (nn.ReLU, nn.ReLU, nn.Softplus, nn.ReLU, nn.Softplus):
            layers += [nn.Linear(_WIDTH if layers else 1, _WIDTH), activation()]
        self.layers = nn.Sequential(*layers, last := nn.Linear(_WIDTH, 1, bias=False))
        nn.init.uniform_(last.weight, 0, 2 / _WIDTH)

    def forward(self, dbh_cm: Tensor) -> Tensor:
        bent = self.layers((dbh_cm / self.typical_cm - 1).unsqueeze(1)).squeeze(1)
        return self.curve(bent * self.typical_cm)

    @torch.no_grad()
    def constrain(self) -> None:
        self.layers[-1].get_parameter("weight").clamp_(min=0)

    def heights(self, dbh_cm: NDArray[np.float32]) -> NDArray[np.float32]:
        device = device_of(self)
        parts = in_order(len(dbh_cm), at_once(8192, device))
        return infer(lambda rows: self(*on(device, [dbh_cm[rows]])), parts)


def train(
    network: Network, training: Trees, held_out: Trees, rng: np.random.Generator, run: Run
) -> None:
    dbh_cm, height_m = on(run.device, training)
    steps = -(-len(dbh_cm) // 64)

    class Constrained(Adam):
        def step(self) -> None:
            super().step()
            network.constrain()

    fit(
        network,
        [Constrained(network)],
        lambda: batches(np.zeros(len(dbh_cm), dtype=int), 64, rng),
        lambda rows: nn.functional.mse_loss(network(dbh_cm[rows]), height_m[rows]),
        lambda: float(np.mean((network.heights(held_out[0]) - held_out[1]) ** 2)),
        epochs=1000,
        patience=max(5, 1500 // steps),  # about 1,500 steps, however many trees there are
        run=run,
    )
