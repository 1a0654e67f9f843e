"""Two rows of terms to the log odds that they ask the same.

Each term is marked by whether the other question has it, and in the same order. A BiLSTM reads it
in context, attention finds what stands for it on the other side, and the differences are pooled.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from models.adam import Adam
from models.gpu import Arrays, Rows, at_once, on
from models.layers import BiLSTM
from models.training import Run, batches, device_of, falling, fit, in_double, infer

# A question has one row for each term, with these columns and then its first characters.
KEY, TERM, WORD, CATEGORY = range(4)
CHARACTERS = 4
MAX_TERMS = 128  # its work grows with the square of this
UNKNOWN = 1  # as a term or a word; 0 is padding
FILLER = 1  # as a category

_STATES = 10
_DIMENSIONS, _HIDDEN = 64, 96
_FORGOTTEN = 0.1  # the share of terms that are read as unknown ones in training
_CELLS_AT_ONCE = 100_000  # pairs × length²
_STEP = 1 / 64  # of log odds, which is at most 0.004 of a probability
_ROUGHNESS = 2e-4  # far above what float32 makes of them

Question = NDArray[np.int64]
Example = tuple[Question, Question, int]


class Network(nn.Module):
    def __init__(self, terms: int, words: int, categories: int) -> None:
        super().__init__()
        self.terms = _embedding(2 * terms, 0.1)  # when shared, and when not
        self.words = _embedding(words, 0.03)
        self.states = _embedding(categories * _STATES, 0.2)
        self.overtaken = nn.Linear(_DIMENSIONS, _DIMENSIONS, bias=False)
        self.context = BiLSTM(_DIMENSIONS, _HIDDEN // 2)
        self.query = nn.Linear(_HIDDEN, _HIDDEN, bias=False)
        self.pull = nn.Parameter(torch.ones(2))  # toward the same term, and between unshared ones
        self.compare = nn.Linear(3 * _HIDDEN, _HIDDEN)
        self.decide = nn.Sequential(
            nn.Linear(8 * _HIDDEN, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1)
        )
        self.dropout = nn.Dropout(0.3)

    def forward(self, rows: Tensor) -> Tensor:
        """Every pair's first question and then every pair's second: (2 × pairs, terms, columns)."""
        term, word, category = rows[..., TERM], rows[..., WORD], rows[..., CATEGORY]
        real = category > 0
        same, unshared, overtaken, state = _marks(rows)
        if self.training:
            draw = torch.rand(term.shape, device=rows.device)
            term = term.masked_fill(draw < _FORGOTTEN, UNKNOWN)
            word = word.masked_fill(draw < 3 * _FORGOTTEN, UNKNOWN)
        read = self.terms(2 * term + unshared) + self.words(word)
        read = read + self.states(category * _STATES + state)
        read = self.dropout(read + self.overtaken(overtaken.to(read.dtype) @ read) / 2)
        states = self.context(read, real) * real.unsqueeze(2)

        query = self.query(states)
        both_unshared = unshared.unsqueeze(2) & _other(unshared).unsqueeze(1)
        affinity = query @ _other(query).mT + 3 * self.pull[0] * same
        affinity = affinity + 2 * self.pull[1] * both_unshared
        weights = affinity.masked_fill(~_other(real).unsqueeze(1), -torch.inf).softmax(2)
        aligned = weights @ _other(states)
        found = self.compare(torch.cat([states, states - aligned, states * aligned], 2)).relu()

        apart, alike = found * unshared.unsqueeze(2), found * (real & ~unshared).unsqueeze(2)
        gist = states.masked_fill(~real.unsqueeze(2), -1).amax(1)
        a, b = torch.cat([apart.sum(1) / 3, apart.amax(1), alike.amax(1), gist], 1).chunk(2)
        odds: Tensor = self.decide(self.dropout(torch.cat([a + b, (a - b).abs()], 1)))
        return odds.squeeze(1)

    def log_odds(self, pairs: Sequence[tuple[Question, Question]]) -> NDArray[np.float32]:
        """In steps, alike in any batch and on any device. Not for use before training has ended.

        Double precision takes three times as long, so it only settles those near half a step.
        """
        steps = self._log_odds(pairs) / _STEP
        if len(close := np.flatnonzero(abs(steps % 1 - 0.5) < _ROUGHNESS / _STEP)):
            steps[close] = self._exact._log_odds([pairs[n] for n in close.tolist()]) / _STEP
        return steps.round() * np.float32(_STEP)

    @cached_property
    def _exact(self) -> "Network":
        return in_double(self)

    def _log_odds(self, pairs: Sequence[tuple[Question, Question]]) -> NDArray[np.float32]:
        device, parts = device_of(self), []
        lengths = np.array([max(len(a), len(b)) for a, b in pairs], dtype=int)
        for batch in batches(lengths, at_once(256, device)):
            size = max(1, at_once(_CELLS_AT_ONCE, device) // lengths[batch].max() ** 2)
            parts += np.split(batch, range(size, len(batch), size))
        return infer(lambda rows: self(*on(device, [_padded([pairs[n] for n in rows])])), parts)


def _embedding(count: int, spread: float) -> nn.Embedding:
    table = nn.Embedding(count, _DIMENSIONS)
    nn.init.normal_(table.weight, std=spread)
    return table


def _other(values: Tensor) -> Tensor:
    return values.roll(len(values) // 2, 0)


def _meets(ours: Tensor, theirs: Tensor) -> Tensor:
    return ours.unsqueeze(2) == theirs.unsqueeze(1)


def _marks(rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Which terms are the other's, are unshared, or swapped places; and each one's state."""
    key, category, characters = rows[..., KEY], rows[..., CATEGORY], rows[..., -CHARACTERS:]
    real = category > 0
    same = _meets(key, _other(key)) & real.unsqueeze(2)
    ours, theirs = _meets(key, key).sum(2), same.sum(2)
    unshared = real & (theirs == 0)
    rivalled = (_meets(category, _other(category)) & _other(unshared).unsqueeze(1)).any(2)

    flat = characters.flatten(1).contiguous()
    known = _other(flat).sort().values.contiguous()
    nearest = known.gather(1, torch.searchsorted(known, flat).clamp(max=flat.shape[1] - 1))
    seen, written = (nearest == flat).view(characters.shape), characters > 0
    overlap = (seen & written).any(2).long() + (seen | ~written).all(2)  # none, some or all

    single = (ours == 1) & (theirs == 1) & (category != FILLER)
    here, there = torch.arange(key.shape[1], device=key.device), same.byte().argmax(2)
    overtaken = (here.unsqueeze(1) < here) != (there.unsqueeze(2) < there.unsqueeze(1))
    overtaken &= single.unsqueeze(2) & single.unsqueeze(1)
    state = torch.where(
        unshared, 4 + rivalled + 2 * overlap, overtaken.any(2) + 2 * (ours > theirs)
    )
    return same, unshared, overtaken, state


def _padded(pairs: Sequence[tuple[Question, Question]]) -> NDArray[np.int64]:
    questions = [a for a, _ in pairs] + [b for _, b in pairs]
    lengths = np.fromiter(map(len, questions), np.int64)
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros((*real.shape, questions[0].shape[1]), dtype=np.int64)
    padded[real] = np.concatenate(questions)
    return padded


def train(
    network: Network,
    draw_examples: Callable[[], Sequence[Example]],
    epochs: int,
    rate: float,
    rng: np.random.Generator,
    run: Run,
) -> None:
    """Each epoch has examples of its own."""
    examples: Sequence[Example] = []

    def epoch_batches() -> list[Rows]:
        nonlocal examples
        examples = draw_examples()
        return batches(np.array([max(len(a), len(b)) // 2 for a, b, _ in examples]), 128, rng)

    def arrays(rows: Rows) -> Arrays:
        chosen = [examples[row] for row in rows]
        padded = _padded([(a, b) for a, b, _ in chosen])
        return padded, np.array([label for _, _, label in chosen], dtype=np.float32)

    fit(
        network,
        [Adam(network, decay=0.05)],
        epoch_batches,
        lambda rows, same: functional.binary_cross_entropy_with_logits(network(rows), same),
        None,
        arrays=arrays,
        rates=falling(rate, epochs),
        run=run,
    )
