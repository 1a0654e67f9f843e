"""Wide & Deep: crossed classes in a linear part, numbers and embeddings in a deep part."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from models.gpu import at_once, on
from models.training import Run, batches, device_of, fit, in_order, infer

_HIDDEN = (1024, 512, 256)
_EMBEDDING = 8


class Inputs(NamedTuple):
    numbers: NDArray[np.float32]  # (rows, numeric columns), from 0 to 1
    classes: NDArray[np.int64]  # (rows, class columns); 0 is missing or unseen
    wide: NDArray[np.int64]  # (rows, wide features); 0 is missing or unseen


class Network(nn.Module):
    def __init__(self, numbers: int, class_sizes: Sequence[int], wide: int, crops: int) -> None:
        super().__init__()
        self.wide = nn.Embedding(wide + 1, crops, padding_idx=0)
        nn.init.zeros_(self.wide.weight)
        self.embeddings = nn.ModuleList(
            nn.Embedding(size + 1, _EMBEDDING, padding_idx=0) for size in class_sizes
        )
        layers: list[nn.Module] = []
        width = numbers + _EMBEDDING * len(class_sizes)
        for hidden in _HIDDEN:
            layers += [nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(0.3)]
            width = hidden
        self.deep = nn.Sequential(*layers, nn.Linear(width, crops))

    def forward(self, numbers: Tensor, classes: Tensor, wide: Tensor) -> Tensor:
        """Logits: (rows, crops)."""
        embedded = [embedding(classes[:, n]) for n, embedding in enumerate(self.embeddings)]
        centred = (numbers - 0.5) * 12**0.5  # a uniform value at mean 0 and variance 1
        logits: Tensor = self.deep(torch.cat([centred, *embedded], 1)) + self.wide(wide).sum(1)
        return logits

    def probabilities(self, inputs: Inputs) -> NDArray[np.float32]:
        device = device_of(self)
        return infer(
            lambda rows: self(*on(device, [part[rows] for part in inputs])).softmax(1),
            in_order(len(inputs.numbers), at_once(4096, device)),
            self.wide.embedding_dim,
        )


class FTRL(torch.optim.Optimizer):
    """FTRL-Proximal (McMahan et al., 2013), which PyTorch lacks. Weights must start at zero."""

    def __init__(
        self, parameters: Iterable[Tensor], alpha: float, beta: float, l1: float, l2: float
    ) -> None:
        super().__init__(parameters, {"alpha": alpha, "beta": beta, "l1": l1, "l2": l2})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if not (state := self.state[weight]):
                    state.update(z=torch.zeros_like(weight), n=torch.zeros_like(weight))
                before = state["n"].sqrt()
                after = state["n"].add_(weight.grad**2).sqrt()
                state["z"] += weight.grad - (after - before) / group["alpha"] * weight
                shrunk = functional.softshrink(state["z"], group["l1"])
                weight.copy_(-shrunk / ((group["beta"] + after) / group["alpha"] + group["l2"]))


def train(
    network: Network,
    training: tuple[Inputs, NDArray[np.int64]],
    held_out: tuple[Inputs, NDArray[np.int64]],
    rng: np.random.Generator,
    run: Run,
) -> None:
    *inputs, crops = on(run.device, [*training[0], training[1]])

    def loss(rows: Tensor) -> Tensor:
        return functional.cross_entropy(network(*(part[rows] for part in inputs)), crops[rows])

    def held_out_loss() -> float:
        chances = network.probabilities(held_out[0])[np.arange(len(held_out[1])), held_out[1]]
        return float(-np.log(np.maximum(chances, 1e-6)).mean())

    deep = [*network.embeddings.parameters(), *network.deep.parameters()]
    fit(
        network,
        [
            torch.optim.Adagrad(deep, lr=0.02, initial_accumulator_value=1e-3),
            FTRL(network.wide.parameters(), alpha=0.1, beta=0.01, l1=0.01, l2=0.01),
        ],
        lambda: batches(np.zeros(len(crops), dtype=int), 128, rng),
        loss,
        held_out_loss,
        epochs=100,
        patience=8,
        run=run,
    )
