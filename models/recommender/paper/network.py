"""ESDRec's network: BiLSTM, self-attention, and dense layers over user and candidate."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from models.adam import Adam
from models.gpu import Arrays, Rows, at_once, on, within_memory
from models.layers import BiLSTM, pad
from models.training import Run, batches, fit, in_order, infer

MAX_HISTORY = 20
_WIDTH = 128
_HEADS = 4
_DENSE = (32, 16)
_NEGATIVES = 128
_BATCH = 256
_PAIRS_AT_ONCE = 2**15  # keeps the dense layers' activations in the processor's cache

Example = tuple[Sequence[int], int]  # the clicks before, and the click to predict


class Network(nn.Module):
    def __init__(self, words: int, dimensions: int) -> None:
        super().__init__()
        self.words: Tensor
        self.register_buffer("words", torch.zeros(words, dimensions))  # Word2Vec, not trained here
        self.lstm = BiLSTM(dimensions, _WIDTH // 2)
        self.attention = nn.MultiheadAttention(_WIDTH, _HEADS, batch_first=True)
        self.dropout = nn.Dropout(0.1)
        self.preference = nn.Linear(_WIDTH, dimensions)
        # The first dense layer, over [user, candidate, user × candidate], in its three parts.
        self.from_user = nn.Linear(dimensions, _DENSE[0])
        self.from_candidate = nn.Linear(dimensions, _DENSE[0], bias=False)
        self.from_product = nn.Linear(dimensions, _DENSE[0], bias=False)
        self.dense = nn.Sequential(
            nn.ReLU(), nn.Linear(*_DENSE), nn.ReLU(), nn.Linear(_DENSE[1], 1)
        )

    def users(self, rows: Tensor, texts: Tensor) -> Tensor:
        """Padded histories of rows of `texts` (whose row 0 is padding) to (users, dimensions)."""
        real = rows > 0
        states = self.lstm(self.dropout(texts[rows]), real)
        # Only the last click's place in the self-attention is read, so only it is computed.
        last = states.gather(1, (real.sum(1) - 1).view(-1, 1, 1).expand(-1, 1, _WIDTH))
        attended, _ = self.attention(
            last, states, states, key_padding_mask=~real, need_weights=False
        )
        users: Tensor = self.preference(self.dropout(last + attended).squeeze(1))
        return users

    def scores(self, users: Tensor, candidates: Tensor) -> Tensor:
        """Every user against every candidate: (users, candidates)."""
        weights = users.unsqueeze(1) * self.from_product.weight + self.from_candidate.weight
        first = functional.linear(
            candidates, weights.flatten(0, 1), self.from_user(users).flatten()
        )
        scores: Tensor = self.dense(first.view(len(candidates), len(users), -1))
        return scores.squeeze(2).T

    def paired_scores(self, users: Tensor, candidates: Tensor) -> Tensor:
        """Each user against the candidate in the same row: (users,)."""
        first = self.from_user(users) + self.from_candidate(candidates)
        scores: Tensor = self.dense(first + self.from_product(users * candidates))
        return scores.squeeze(1)

    def rank(self, histories: Sequence[Sequence[int]], texts: Tensor) -> NDArray[np.float32]:
        """Log-probabilities of the next click: (users, items), with no column for the padding."""
        pairs = at_once(_PAIRS_AT_ONCE, texts.device)

        def answer(rows: Rows) -> Tensor:
            [recent] = on(texts.device, [pad([histories[row][-MAX_HISTORY:] for row in rows])])
            users = self.users(recent, texts)
            parts = texts[1:].split(max(1, pairs // len(histories)))
            return torch.cat([self.scores(users, part) for part in parts], 1).log_softmax(1)

        return infer(answer, [np.arange(len(histories))], len(texts) - 1)


def examples(histories: Sequence[Sequence[int]]) -> list[Example]:
    """Each click with what came before it. A BiLSTM sees all its input, so that ends there."""
    return [
        (history[max(0, end - MAX_HISTORY) : end], history[end])
        for history in histories
        for end in range(1, len(history))
    ]


def train(
    network: Network,
    texts: Tensor,
    training: Sequence[Example],
    held_out: Sequence[Example],
    rng: np.random.Generator,
    run: Run,
) -> None:
    def arrays(source: Sequence[Example], rows: Rows, rng: np.random.Generator) -> Arrays:
        chosen = [source[row] for row in rows.tolist()]
        others = rng.choice(len(texts) - 1, min(_NEGATIVES, len(texts) - 1), replace=False) + 1
        histories = pad([history[-MAX_HISTORY:] for history, _ in chosen])
        return histories, np.array([target for _, target in chosen]), others

    def losses(histories: Tensor, targets: Tensor, others: Tensor) -> Tensor:
        """Softmax cross-entropy of each target against a uniform sample of the catalogue."""
        users = network.users(histories, texts)
        wrong = network.scores(users, texts[others])
        wrong = wrong.masked_fill(targets.unsqueeze(1) == others, -torch.inf)
        right = network.paired_scores(users, texts[targets]).unsqueeze(1)
        return -torch.cat([right, wrong], 1).log_softmax(1)[:, 0]

    def held_out_loss() -> float:
        same_sample = np.random.default_rng(0)
        found = infer(
            lambda rows: losses(*on(run.device, arrays(held_out, rows, same_sample))),
            in_order(len(held_out), 64),
            through=within_memory,  # in order, for the draws
        )
        return float(found.mean())

    lengths = np.array([len(history) for history, _ in training])
    size = int(np.clip(len(training) // 100, 16, _BATCH))  # a small log still gets enough steps
    fit(
        network,
        [Adam(network)],
        lambda: batches(lengths, size, rng),
        lambda *batch: losses(*batch).mean(),
        held_out_loss,
        arrays=lambda rows: arrays(training, rows, rng),
        epochs=20,
        patience=3,
        run=run,
    )
