"""A trained Wide & Deep as it serves: explained, and with the same answer in any batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.compiled import compiled
from models.crop.network import Network
from models.members import MEMBERS

_Stack = NDArray[np.float32]


class Served:
    def __init__(self, network: Network) -> None:
        layers: list[Any] = list(network.deep)
        self._network, self._wide = network, network.mean_wide()
        self._layers = [(each.weight.detach(), each.bias.detach()) for each in layers]
        self._backwards = [weight.mT.contiguous() for weight, _ in self._layers]

    def explained(
        self, ranks: Tensor, classes: Tensor, wide: Tensor
    ) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The members' mean logits, and a function that shares a weighted sum of them out.

        It gives (rows, sources). In the deep part a share is input times gradient, since a source
        with no value has inputs of 0.
        """
        values, crossed = self._network.spread(ranks.double(), classes), self._wide[wide]
        outputs = [values.float().expand(MEMBERS, -1, -1)]
        for number, (weight, bias) in enumerate(self._layers, 1):
            found = product(outputs[-1], weight).add_(bias)
            outputs.append(found if number == len(self._layers) else found.relu_())

        def explain(weights: Tensor) -> Tensor:
            slopes = weights.float().expand(MEMBERS, -1, -1)
            for back, read in zip(self._backwards[:0:-1], outputs[-2:0:-1], strict=True):
                slopes = product(slopes, back).mul_(read.sign())
            slopes = product(slopes, self._backwards[0]).double().mean(0)
            shares = [values * slopes, (crossed * weights.unsqueeze(1)).sum(2)]
            return torch.cat(shares, 1) @ self._network.credit.double()

        return outputs[-1].double().mean(0) + crossed.sum(1), explain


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
