"""The last step: a small network that weighs every signal of a candidate."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.adam import Adam
from models.compiled import compiled
from models.recommender.sparse import Rows, Table
from models.training import Run, batches, device_of, falling, fit, mixed_precision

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
_ROUGHNESS = 0.002  # far above what float32 makes of a score
_EPOCHS, _BATCH, _RATE = 20, 64, 0.003


def features(single: Sequence[Table], paired: Iterable[Table], lengths: Rows) -> Table:
    """(columns, users, candidates), from columns of (users, candidates) and of (users, history,
    candidates). A history stands newest first, and has one of these `lengths`.
    """
    found = np.empty((len(_COLUMNS), *single[0].shape), dtype=np.float32)
    for number, column in enumerate(single):
        found[number] = column
    pools = found[len(single) :].reshape(_POOLS, -1, *single[0].shape)
    for number, column in enumerate(paired):
        _pool(column, lengths, pools, number)
    return found


@compiled
def _pool(paired: Table, lengths: Rows, pools: Table, column: int) -> None:
    """Four ways: the last click, two rates of forgetting, and the strongest."""
    for user, length in enumerate(lengths):
        last, quick = pools[0, column, user], pools[1, column, user]
        slow, strongest = pools[2, column, user], pools[3, column, user]
        for place in range(len(last)):
            last[place] = paired[user, 0, place]
            quick[place] = slow[place] = strongest[place] = 0
        quickly, slowly = 1.0, 2 * (1 - 0.85) / (1 - 0.85 ** float(length))
        for age in range(length):
            values = paired[user, age]
            for place in range(len(values)):
                quick[place] += np.float32(quickly) * values[place]
                slow[place] += np.float32(slowly) * values[place]
                strongest[place] = max(strongest[place], values[place])
            quickly, slowly = 0.5 * quickly, 0.85 * slowly


class Fusion(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.used = nn.Buffer(torch.ones(len(_COLUMNS)))
        self.linear = nn.Linear(len(_COLUMNS), 1, bias=False)
        self.deep = nn.Sequential(
            nn.Linear(len(_COLUMNS), _HIDDEN),
            nn.ReLU(inplace=True),
            nn.Linear(_HIDDEN, _HIDDEN // 2),
            nn.ReLU(inplace=True),
            nn.Linear(_HIDDEN // 2, 1, bias=False),
        )
        # With few clicks to learn from, it stays near this: the network, helped by the metadata.
        start = {"time": 0.1, "taxonomy": 0.1, "text": 0.2}
        with torch.no_grad():
            self.linear.weight[0] = torch.tensor([start.get(signal, 0.0) for signal in _COLUMNS])
            self.linear.weight[0, 0] = 2

    def forward(self, features: Tensor) -> Tensor:
        flat, first = features.flatten(0, -2), self.deep[0]
        hidden = functional.linear(flat, first.weight * self.used, first.bias)  # type: ignore[arg-type,operator]
        for layer in list(self.deep)[1:]:
            hidden = layer(hidden)
        with torch.autocast(flat.device.type, enabled=False):  # the bulk of a score: not rounded
            direct = flat @ (self.linear.weight[0] * self.used)
        return (hidden[:, 0] + direct).view(features.shape[:-1])


@torch.no_grad()
def finalists(
    quick: Fusion, exact: Fusion, candidates: Rows, features: Tensor, k: int
) -> tuple[Rows, Table]:
    """All that may be among the best `k`, scored by the `exact` copy, alike in any batch."""
    features, rows = features.to(device_of(quick)), torch.from_numpy(candidates)
    rough = quick(features).cpu().masked_fill_(rows == 0, -torch.inf)
    least = rough.topk(k := min(k, rows.shape[1])).values[:, -1:] - _ROUGHNESS
    places = rough.topk(max(k, int((rough > least).sum(1).max())), sorted=False).indices
    kept = features[torch.arange(len(rows)).unsqueeze(1), places]
    return rows.gather(1, places).numpy(), exact(kept.double()).float().cpu().numpy()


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
    examples, real = examples.to(run.device).nan_to_num(), real.to(run.device)

    def loss(rows: Tensor) -> Tensor:
        with mixed_precision(run.device):
            scores = fusion(examples.index_select(0, rows).float())
        mean: Tensor = -scores.masked_fill(~real[rows], -torch.inf).log_softmax(1)[:, 0].mean()
        return mean

    fit(
        fusion,
        [Adam(fusion)],
        lambda: batches(np.zeros(len(examples), dtype=int), _BATCH, rng),
        loss,
        None,
        rates=falling(_RATE, _EPOCHS),
        epochs=_EPOCHS,
        patience=0,
        run=run,
    )
