"""The last step: a small network that weighs every signal of a candidate."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from models.training import Run, adam, batches, falling, fit

# Each signal's columns: how a candidate relates to an item of the history, ...
PAIRED = {"network": 1, "time": 1, "taxonomy": 2, "text": 3, "co-occurrence": 7}
# ... and what holds of the candidate, or of the user, alone.
SINGLE = {"network": 2, "popularity": 3, "context": 2}
RECENT = 12  # clicks of a history that are paired with a candidate

_POOLS = 4
_COLUMNS = [
    *(signal for signal, count in SINGLE.items() for _ in range(count)),
    *(signal for _ in range(_POOLS) for signal, count in PAIRED.items() for _ in range(count)),
]
_HIDDEN = 64
_EPOCHS, _BATCH, _RATE = 20, 64, 0.003


def features(single: Tensor, paired: Tensor, real: Tensor) -> Tensor:
    """From (users, candidates, columns) and (columns, users, candidates, history, newest first).

    A history is pooled four ways: its last click, two rates of forgetting, and the strongest.
    """
    age = torch.arange(real.shape[1], device=real.device, dtype=torch.float64)
    slow = real * 0.85**age
    weights = torch.stack([real * (age == 0), real * 0.5**age, 2 * slow / slow.sum(1, True)], 2)
    strongest = (paired * real.unsqueeze(1)).amax(3, keepdim=True).clamp(min=0)
    # In double precision, so that the padding of a batch has no say in the rounding.
    pooled = torch.cat([(paired.double() @ weights).float(), strongest], 3)
    return torch.cat([single, pooled.permute(1, 2, 3, 0).flatten(2)], 2)


class Fusion(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.used = nn.Buffer(torch.ones(len(_COLUMNS)))
        self.linear = nn.Linear(len(_COLUMNS), 1, bias=False)
        self.deep = nn.Sequential(
            nn.Linear(len(_COLUMNS), _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN // 2),
            nn.ReLU(),
            nn.Linear(_HIDDEN // 2, 1, bias=False),
        )
        # With few clicks to learn from, it stays near this: the network, helped by the metadata.
        start = {"time": 0.1, "taxonomy": 0.1, "text": 0.2}
        with torch.no_grad():
            self.linear.weight[0] = torch.tensor([start.get(signal, 0.0) for signal in _COLUMNS])
            self.linear.weight[0, 0] = 2

    def forward(self, features: Tensor) -> Tensor:
        used = features * self.used
        scores: Tensor = self.linear(used) + self.deep(used)
        return scores.squeeze(-1)


def train(
    fusion: Fusion,
    examples: Tensor,
    rng: np.random.Generator,
    run: Run,
    without: Collection[str] = (),
) -> None:
    """On (users, candidates, columns), in which each user's first candidate was their next click.

    A row of NaN is no candidate. A column that is always 0 is left out, as nothing is known of it.
    """
    real = ~examples[:, :, 0].isnan()
    used = torch.tensor([signal not in without for signal in _COLUMNS])
    if len(examples):
        used &= torch.stack([(part.abs() > 0).any(1).any(0) for part in examples.split(512)]).any(0)
    fusion.used.copy_(used)
    examples, real = examples.to(run.device), real.to(run.device)

    def loss(rows: Tensor) -> Tensor:
        scores = fusion(examples[rows].float().nan_to_num()).masked_fill(~real[rows], -torch.inf)
        mean: Tensor = -scores.log_softmax(1)[:, 0].mean()
        return mean

    fit(
        fusion,
        [adam(fusion, fused=True)],
        lambda: batches(np.zeros(len(examples), dtype=int), _BATCH, rng),
        loss,
        None,
        rates=falling(_RATE, _EPOCHS),
        epochs=_EPOCHS,
        patience=0,
        run=run,
    )
