"""Layers that more than one network uses."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


def pad(rows: Sequence[Sequence[int]]) -> NDArray[np.int64]:
    """Token numbers as (rows, longest), filled with 0 on the right. Real tokens start at 1."""
    lengths = np.fromiter(map(len, rows), np.int64)
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros(real.shape, dtype=np.int64)
    padded[real] = np.fromiter(chain.from_iterable(rows), np.int64)
    return padded


class BiLSTM(nn.Module):
    """One bidirectional layer whose output does not depend on the padding.

    PyTorch's own needs packed sequences for that, which forgo its fused CPU kernel.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, hidden, batch_first=True)
        self.backwards = nn.LSTM(inputs, hidden, batch_first=True)

    def forward(self, steps: Tensor, real: Tensor) -> Tensor:
        """(batch, time, inputs) and the mask of real steps to (batch, time, 2 × hidden)."""
        time = torch.arange(steps.shape[1], device=steps.device)
        mirrored = torch.where(real, real.sum(1, keepdim=True) - 1 - time, time).unsqueeze(2)

        def mirror(values: Tensor) -> Tensor:
            return values.gather(1, mirrored.expand_as(values))

        return torch.cat([self.forwards(steps)[0], mirror(self.backwards(mirror(steps))[0])], 2)
