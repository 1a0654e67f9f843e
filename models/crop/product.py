"""A matrix product whose rows come out the same in any batch."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.compiled import compiled

_Stack = NDArray[np.float32]


def product(values: Tensor, weights: Tensor) -> Tensor:
    """(members, rows, inputs) by (members, inputs, outputs), in float32.

    A library's order of summing depends on the rows' number, and double precision, which hides
    that, takes a CPU three times as long as this loop.
    """
    if values.is_cuda:
        return (values.double() @ weights.double()).float()
    sums = np.zeros((*values.shape[:2], weights.shape[2]), dtype=np.float32)
    _add_rows(values.contiguous().numpy(), weights.detach().contiguous().numpy(), sums)
    return torch.from_numpy(sums)


@compiled
def _add_rows(values: _Stack, weights: _Stack, sums: _Stack) -> None:
    """Four rows of weights at a time, and none for a value of 0, as half are after a ReLU."""
    places = np.zeros(values.shape[2] + 4, dtype=np.uint32)
    factors = np.zeros(len(places), dtype=np.float32)
    for member in range(len(weights)):
        table = weights[member]  # `enumerate` would hide that it is contiguous
        for row in range(values.shape[1]):
            count, found = 0, sums[member, row]
            for place in range(values.shape[2]):
                places[count], factors[count] = place, values[member, row, place]
                count += values[member, row, place] != 0
            factors[count : count + 4] = 0
            for n in range(0, count, 4):
                a, b, c, d = factors[n], factors[n + 1], factors[n + 2], factors[n + 3]
                i, j, k, m = places[n], places[n + 1], places[n + 2], places[n + 3]
                for out in range(len(found)):
                    found[out] += (a * table[i, out] + b * table[j, out]) + (
                        c * table[k, out] + d * table[m, out]
                    )
