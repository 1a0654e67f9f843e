"""The sequence network: item and word embeddings, an LSTM and self-attention, a sampled softmax."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from models.adam import Adam
from models.gpu import Arrays, Rows, at_once, on
from models.layers import pad
from models.training import Run, batches, device_of, fit, in_double, infer, mixed_precision

MAX_HISTORY = 20
TERMS = 24  # of each item
WIDTH = 64
_MEMBERS = 2
_HEADS = 2
_TEMPERATURE = 0.1
_DROPOUT = 0.4
_PATIENCE = 6
_NEGATIVES = 1_024
_BATCH_CLICKS = 2_048
_RATE = 0.002
_EPOCHS = 12
_CLICKS_TO_READ = 8_000_000  # a large log needs fewer passes

History = Sequence[int]  # rows of the catalogue, whose row 0 is padding


class Items(nn.Module):
    """What the network is told of each row of the catalogue."""

    def __init__(
        self, trained: NDArray[np.integer], terms: NDArray[np.integer], weights: NDArray[np.float32]
    ) -> None:
        super().__init__()
        self.trained = nn.Buffer(torch.from_numpy(trained))  # its own embedding; 0 if it is new
        self.terms = nn.Buffer(torch.from_numpy(terms))  # (rows, TERMS)
        self.weights = nn.Buffer(torch.from_numpy(weights))


def _drop(values: Tensor, luck: Generator | None) -> Tensor:
    """Dropout in training. Each member has its own `luck`, since they draw at the same time."""
    if luck is None:
        return values
    kept = torch.empty_like(values).uniform_(generator=luck).ge_(_DROPOUT)
    return values * kept.div_(1 - _DROPOUT)


class _Member(nn.Module):
    def __init__(self, items: int, terms: int) -> None:
        super().__init__()
        self.own = nn.Parameter(0.02 * torch.randn(items, WIDTH))
        self.words = nn.Parameter(0.1 * torch.randn(terms, WIDTH))
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.query_and_key = nn.Linear(WIDTH, 2 * WIDTH, bias=False)
        # It starts as a mean of the history, with weights that fall with a click's age.
        ages = torch.arange(MAX_HISTORY).log1p()
        self.age_bias = nn.Parameter(-torch.arange(1, _HEADS + 1).unsqueeze(1) * ages)
        self.from_mean = nn.Linear(WIDTH, WIDTH, bias=False)
        self.from_state = nn.Linear(WIDTH, WIDTH)
        nn.init.zeros_(self.from_mean.weight)
        nn.init.zeros_(self.from_state.weight)

    def items(self, items: Items, rows: Tensor, luck: Generator | None = None) -> Tensor:
        trained = items.trained[rows]
        own = functional.embedding(trained, self.own)
        # Whole embeddings drop out, so that words can stand alone.
        own = own * _drop((trained > 0).to(own.dtype), luck).unsqueeze(1)
        worded = functional.embedding_bag(
            items.terms[rows], self.words, per_sample_weights=items.weights[rows], mode="sum"
        )
        return functional.normalize(own + worded, dim=1)

    def users(
        self, viewed: Tensor, last: Tensor | None = None, luck: Generator | None = None
    ) -> Tensor:
        """(users, time, WIDTH) to the same: at each click, from that click and earlier ones.

        Given each user's `last` place, at that click alone.
        """
        viewed = _drop(viewed, luck)
        now = time = torch.arange(viewed.shape[1], device=viewed.device)
        if last is None:
            asking = states = self.lstm(viewed * WIDTH**0.5)[0]
        else:
            packed = rnn.pack_padded_sequence(viewed * WIDTH**0.5, last.cpu() + 1, True, False)
            states, now = rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0], last.unsqueeze(1)
            asking = states.gather(1, now.unsqueeze(2).expand(-1, 1, WIDTH))
        ages = (now.unsqueeze(-1) - time).unsqueeze(-3)  # ([users,] 1, asking, time)
        bias = functional.embedding(ages.clamp(min=0), self.age_bias.T).squeeze(-4).movedim(-1, -3)
        queries, keys = (
            functional.linear(given, weights).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for given, weights in zip(
                (asking, states), self.query_and_key.weight.chunk(2), strict=True
            )
        )
        attention = (queries @ keys.mT / WIDTH + bias).masked_fill(ages < 0, -torch.inf).softmax(3)
        mean = attention.mean(1) @ viewed
        mixed = mean + self.from_mean(mean) + 0.3 * self.from_state(_drop(asking, luck))
        return functional.normalize(mixed, dim=2)


class Network(nn.Module):
    """Members that learn side by side from different starts. Their scores are averaged."""

    def __init__(self, items: int, terms: int) -> None:
        super().__init__()
        self.members = [_Member(items, terms) for _ in range(_MEMBERS)]
        self.registered = nn.ModuleList(self.members)

    @torch.no_grad()
    def vectors(self, items: Items) -> Tensor:
        """Of every item, with length 1."""
        rows = torch.arange(len(items.trained), device=device_of(self))
        joined = torch.cat([member.items(items, rows) for member in self.members], 1)
        return _on_grid(joined / _MEMBERS**0.5)

    def reader(self) -> "Network":
        """A copy that can only give `scores`, and gives the same in any batch."""
        return in_double(self, [table for each in self.members for table in (each.own, each.words)])

    @torch.no_grad()
    def scores(
        self, histories: Sequence[History], vectors: Tensor, columns: Tensor | None = None
    ) -> Tensor:
        """Logits of the next click: (users, items). A transposed copy of `vectors` is faster."""
        [rows] = on(vectors.device, [pad([history[-MAX_HISTORY:] for history in histories])])
        viewed, last = vectors[rows].to(self.members[0].age_bias.dtype), (rows > 0).sum(1) - 1
        parts = (viewed * _MEMBERS**0.5).split(WIDTH, dim=2)
        users = [
            each.users(part, last)[:, 0] for each, part in zip(self.members, parts, strict=True)
        ]
        columns = vectors.T if columns is None else columns
        return (_on_grid(torch.cat(users, 1) / _MEMBERS**0.5) @ columns).div_(_TEMPERATURE)


def _on_grid(unit: Tensor) -> Tensor:
    """Products of such vectors are exact in float32, in whichever order they are added up."""
    return ((unit * 2**11).round() / 2**11).float()


def windows(histories: Sequence[History]) -> list[History]:
    """So that each click but a user's first is a target once."""
    return [
        history[max(0, end - MAX_HISTORY - 1) : end]
        for history in histories
        for end in range(len(history), 1, -MAX_HISTORY)
    ]


def train(
    network: Network,
    items: Items,
    histories: Sequence[History],
    held_out: Sequence[History] | int | None,
    rng: np.random.Generator,
    run: Run,
) -> int:
    """Keep the epoch that best ranks the last clicks of `held_out`, or stop at that epoch.

    With None, a trained network gets one more epoch, at a low rate.
    """
    training = windows(histories)
    lengths = np.array([len(window) for window in training])
    clicks = np.fromiter(chain.from_iterable(training), np.int64)
    chances = np.sqrt(1 + np.bincount(clicks, minlength=len(items.trained)))
    chances[0] = 0
    bounds = (chances / chances.sum()).cumsum()
    negatives = min(_NEGATIVES, len(chances))
    [expected] = on(run.device, [np.log(negatives * chances / chances.sum() + 1e-9, dtype="f")])
    # A small log still gets enough steps. Each step touches every item, so many items want few.
    size = np.clip(len(clicks) // 60, 128, max(_BATCH_CLICKS, len(chances) // 25))
    epochs = int(np.clip(_CLICKS_TO_READ // len(clicks), 4, _EPOCHS))
    rates = [_RATE * min(1, 2 * (1 - epoch / epochs)) for epoch in range(epochs)]
    if held_out is None:
        held_out, rates = 1, [_RATE / _EPOCHS]

    def epoch_batches() -> Iterator[Rows]:
        """Windows of one length each, so there is no padding."""
        groups = {n: rng.permutation(np.flatnonzero(lengths == n)) for n in np.unique(lengths)}
        parts = [
            part
            for length, rows in groups.items()
            for part in np.array_split(rows, -(-len(rows) * length // size))
        ]
        return (parts[number] for number in rng.permutation(len(parts)))

    def arrays(rows: Rows) -> Arrays:
        others = np.searchsorted(bounds[:-1], rng.random(negatives), side="right")
        return pad([training[row] for row in rows.tolist()]), others

    def loss(member: _Member, luck: Generator, viewed: Tensor, others: Tensor) -> Tensor:
        """Softmax against a sample of the catalogue, corrected for how it was drawn."""
        vectors = member.items(items, torch.cat([viewed.flatten(), others]), luck)
        steps, wrong = vectors.split([viewed.numel(), len(others)])
        steps = steps.view(*viewed.shape, WIDTH)
        users = member.users(steps[:, :-1], luck=luck).flatten(0, 1) / _TEMPERATURE
        right = (users * steps[:, 1:].flatten(0, 1)).sum(1)
        with mixed_precision(run.device):
            rivals = (users @ wrong.T).exp_() @ (-expected[others]).exp()  # cosines are bounded
        return functional.softplus(rivals.float().log() - right).sum() / int(size)

    def held_out_loss(held_out: Sequence[History]) -> float:
        vectors = network.vectors(items)

        def gains(rows: Rows) -> Tensor:
            before = [held_out[row][:-1] for row in rows]
            scores = network.scores(before, vectors)
            seen, target = on(run.device, [pad(before), pad([held_out[row][-1:] for row in rows])])
            right = scores.gather(1, target)
            return 1 / (2 + (scores.scatter_(1, seen, -torch.inf) > right).sum(1)).log2()

        lengths = np.array([len(each) for each in held_out])
        parts = batches(lengths, at_once(users_at_once(len(vectors)), run.device))
        return 1 - float(infer(gains, parts).mean())

    lucks = [Generator(run.device).manual_seed(int(n)) for n in rng.integers(2**31, size=_MEMBERS)]
    return fit(
        network,
        [Adam(member) for member in network.members],
        epoch_batches,
        [partial(loss, *each) for each in zip(network.members, lucks, strict=True)],
        None if isinstance(held_out, int) else lambda: held_out_loss(held_out),
        arrays=arrays,
        rates=rates,
        epochs=held_out if isinstance(held_out, int) else epochs,
        patience=_PATIENCE,
        run=run,
    )


def users_at_once(items: int) -> int:
    """So that a table of their scores stays small, whatever the size of the catalogue."""
    return int(np.clip(2**23 // items, 8, 128))
