"""From a network's scores to probabilities, and from those to the verdicts' thresholds."""

from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from models.base import Floats

_Z = 2.326  # one-sided 99% confidence: the threshold is the best of many that were tried
_FOUND = 0.98  # the share of true pairs that an expert gets to see

Labels = NDArray[np.integer]


class Curve(msgspec.Struct):
    """A logistic curve over one or more scores."""

    slopes: list[float]
    intercept: float = 0.0

    @classmethod
    def fit(cls, scores: Floats, same: Labels) -> Self:
        from sklearn.linear_model import LogisticRegression  # only training needs it

        curve = LogisticRegression(C=100).fit(scores, same)
        return cls(curve.coef_[0].tolist(), float(curve.intercept_[0]))

    def __call__(self, scores: Floats) -> Floats:
        chances: Floats = 0.5 + 0.5 * np.tanh((scores @ np.array(self.slopes) + self.intercept) / 2)
        return chances


def safe_threshold(scores: Floats, same: Labels, wanted: float, least: float = 0) -> float | None:
    """The lowest score from which Wilson's lower bound has the `wanted` precision, if any does.

    A lower one is raised to `least`.
    """
    order = np.argsort(-scores, kind="stable")
    count = np.arange(1, len(order) + 1)
    precision = same[order].cumsum() / count
    spread = _Z * np.sqrt(precision * (1 - precision) / count + _Z**2 / (4 * count**2))
    bound = (precision + _Z**2 / (2 * count) - spread) / (1 + _Z**2 / count)
    last_of_tie = np.diff(scores[order], append=-np.inf) < 0
    safe = np.flatnonzero((bound >= wanted) & last_of_tie)
    return float(max(scores[order[safe[-1]]], least)) if len(safe) else None


def similar_threshold(probabilities: Floats, same: Labels) -> float:
    return float(np.clip(np.quantile(probabilities[same == 1], 1 - _FOUND), 0.05, 0.5))
