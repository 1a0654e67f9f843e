"""The Richards curve, which starts at breast height, rises and levels off."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

BREAST_HEIGHT_M = 1.3
TALLEST_M = 120.0  # with no bound, young stands that have not levelled off fit any asymptote
_MOST = TALLEST_M - BREAST_HEIGHT_M


class Curve(NamedTuple):
    """Height = 1.3 + a (1 − e^(−b x))^c."""

    a: float
    b: float
    c: float

    def __call__(self, x: Tensor) -> Tensor:
        grown = (-torch.expm1(-self.b * x)).clamp(min=1e-9)  # at 0 the power has no gradient
        return BREAST_HEIGHT_M + self.a * grown**self.c

    def shape(self, typical_cm: float) -> list[float]:
        """This curve as `richards` takes it."""
        share = self.a * (-math.expm1(-self.b * typical_cm)) ** self.c / _MOST
        share = min(max(share, 1e-3), 0.9)
        rate = max(self.b * typical_cm + math.log1p(-(share ** (1 / self.c))), 0.05)
        return [math.log(share / (1 - share)), math.log(rate), math.log(self.c)]


def richards(shape: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """Heights, and about how their logarithms move with the three numbers of `shape`.

    `size` is the diameter over a typical one. The numbers set the height at size 1, b and c, which
    the data tell apart far better than a, b and c. Whatever they are, a is at most `_MOST`.
    """
    level, rate, bend = shape.unbind(-1)
    share = torch.sigmoid(level.clamp(-9, 3))
    c = bend.clamp(-1.7, 2.3).exp()
    b = rate.clamp(-9, 4).exp() - torch.log1p(-(share ** (1 / c)))
    gain = c * (torch.log(-torch.expm1(-b * size)) - torch.log(-torch.expm1(-b)))
    grown = _MOST * share * gain.exp()
    height = BREAST_HEIGHT_M + grown

    def slope(x: Tensor) -> Tensor:
        return x * torch.exp(-x) / -torch.expm1(-x)

    slopes = torch.stack([1 - share, c * (slope(b * size) - slope(b)), gain], -1)
    return height, slopes * (grown / height).unsqueeze(-1)
