"""The Siamese encoder: characters, two BiLSTM layers, a convolution and max pooling."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from models.adam import Adam
from models.gpu import Arrays, Rows, at_once, on
from models.layers import BiLSTM, pad
from models.training import Run, batches, device_of, falling, fit, infer

OUTPUTS = 128
_HIDDEN = 100
_MARGIN = 1.0  # a distance between unit vectors; 1 is a cosine of 0.5
_TEMPERATURE = 0.05
_MAX_TRAINING_LENGTH = 128
_TOKENS_AT_ONCE = 8_192  # padding included

Tokens = Sequence[int]
Example = tuple[Tokens, Tokens, int]  # two questions, and 1 if they are the same


class Network(nn.Module):
    def __init__(self, tokens: int, dimensions: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(tokens, dimensions, padding_idx=0)
        self.lstms = nn.ModuleList([BiLSTM(dimensions, _HIDDEN), BiLSTM(2 * _HIDDEN, _HIDDEN)])
        self.convolution = nn.Conv1d(2 * _HIDDEN, OUTPUTS, kernel_size=3, padding=1)
        self.dropout = nn.Dropout(0.2)

    def forward(self, tokens: Tensor) -> Tensor:
        """Padded texts to unit vectors: (texts, OUTPUTS)."""
        real = tokens > 0
        states = self.characters(tokens)
        for lstm in self.lstms:
            states = lstm(self.dropout(states), real)
        local = self.convolution((states * real.unsqueeze(2)).transpose(1, 2))
        pooled = local.masked_fill(~real.unsqueeze(1), -torch.inf).amax(2)
        return functional.normalize(pooled, dim=1)

    def embed(self, texts: Sequence[Tokens]) -> NDArray[np.float32]:
        device, parts = device_of(self), []
        lengths = np.array([len(text) for text in texts])
        for batch in batches(lengths, at_once(128, device)):
            size = max(1, at_once(_TOKENS_AT_ONCE, device) // lengths[batch].max())
            parts += np.split(batch, range(size, len(batch), size))
        return infer(
            lambda rows: self(*on(device, [pad([texts[row] for row in rows.tolist()])])),
            parts,
            OUTPUTS,
        )


def contrastive_loss(vectors: Tensor, same: Tensor) -> Tensor:
    """`vectors` holds every pair's first question, and then every pair's second."""
    distance = functional.pairwise_distance(vectors[: len(same)], vectors[len(same) :])
    return (same * distance**2 + (1 - same) * (_MARGIN - distance).relu() ** 2).mean() / 2


def train_to_retrieve(
    network: Network,
    draw_pairs: Callable[[], Sequence[tuple[Tokens, Tokens]]],
    epochs: int,
    rate: float,
    rng: np.random.Generator,
    run: Run,
) -> None:
    """From pairs that are the same: each question must find its own among those of its batch.

    The paper's loss sees only a pair's two questions, and leaves unrelated ones close together.
    """
    pairs: Sequence[tuple[Tokens, Tokens]] = []

    def epoch_batches() -> list[Rows]:
        nonlocal pairs
        pairs = draw_pairs()
        return batches(np.array([max(map(len, pair)) // 6 for pair in pairs]), 128, rng)

    def arrays(rows: Rows) -> Arrays:
        first, second = zip(*(pairs[row] for row in rows), strict=True)
        return [pad([text[:_MAX_TRAINING_LENGTH] for text in first + second])]

    def loss(tokens: Tensor) -> Tensor:
        first, second = network(tokens).chunk(2)
        own = torch.arange(len(first), device=tokens.device)
        return functional.cross_entropy(first @ second.T / _TEMPERATURE, own)

    fit(
        network,
        [Adam(network)],
        epoch_batches,
        loss,
        None,
        arrays=arrays,
        rates=falling(rate, epochs),
        run=run,
    )


def train(
    network: Network,
    training: Sequence[Example],
    held_out: Sequence[Example],
    rng: np.random.Generator,
    run: Run,
) -> None:
    def arrays(rows: Rows) -> Arrays:
        first, second, same = zip(*(training[row] for row in rows), strict=True)
        return pad([text[:_MAX_TRAINING_LENGTH] for text in first + second]), np.array(same)

    def held_out_loss() -> float:
        first, second, same = zip(*held_out, strict=True)
        vectors = torch.from_numpy(network.embed(first + second))
        return float(contrastive_loss(vectors, torch.tensor(same)))

    lengths = np.array([max(len(first), len(second)) for first, second, _ in training])
    fit(
        network,
        [Adam(network)],
        lambda: batches(lengths, 64, rng),
        lambda tokens, same: contrastive_loss(network(tokens), same),
        held_out_loss,
        arrays=arrays,
        epochs=20,
        patience=3,
        run=run,
    )
