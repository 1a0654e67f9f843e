"""PyTorch's fused Adam, without its class: that imports the compiler, which takes seconds."""

from typing import Any

import torch
from torch import nn
from torch.optim.adam import adam


class Adam:
    """With `decay` it is AdamW. The rate is a tensor, so that a CUDA graph sees it change."""

    def __init__(self, network: nn.Module, rate: float = 0.001, decay: float = 0.0) -> None:
        weights = [each for each in network.parameters() if each.requires_grad]
        self._rate, self._decay = torch.tensor(rate, device=weights[0].device), decay
        self.param_groups: list[dict[str, Any]] = [{"params": weights, "lr": self._rate}]
        self._states = {
            each: (torch.zeros_like(each), torch.zeros_like(each), torch.zeros_like(self._rate))
            for each in weights
        }

    @torch.no_grad()
    def step(self) -> None:
        moved = [(w, w.grad, *state) for w, state in self._states.items() if w.grad is not None]
        weights, slopes, means, squares, steps = map(list, zip(*moved, strict=True))
        adam(
            weights,
            slopes,
            means,
            squares,
            [],
            steps,
            fused=True,
            lr=self._rate,
            weight_decay=self._decay,
            decoupled_weight_decay=True,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
