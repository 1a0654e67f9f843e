"""Textual overlap: the comparison of questions while there is no model."""

import zlib
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from models.questions.features import normalise
from schemas.results import Verdict

VERSION = "fallback-overlap"
_DIMENSIONS = 512


class Comparer(Protocol):
    """What the fallback and the trained model both do."""

    def embed(self, texts: list[str]) -> NDArray[np.float32]:
        """Unit vectors, by which candidates are found."""

    def judge(self, first: str, second: str, cosine: float) -> tuple[float, Verdict]:
        """The probability that two questions are the same, and what to do about it."""


def _pieces(text: str) -> set[str]:
    return {*text, *(text[start : start + 2] for start in range(len(text) - 1))}


class Overlap:
    """Shared characters say that questions look alike, so only equal wording is a `duplicate`."""

    def embed(self, texts: list[str]) -> NDArray[np.float32]:
        vectors = np.zeros((len(texts), _DIMENSIONS), dtype=np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            slots = [zlib.crc32(piece.encode()) % _DIMENSIONS for piece in _pieces(normalise(text))]
            vector[slots] = 1
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def judge(self, first: str, second: str, cosine: float) -> tuple[float, Verdict]:
        first, second = normalise(first), normalise(second)
        if first == second:
            return 1.0, "duplicate"
        ours, theirs = _pieces(first), _pieces(second)
        dice = min(2 * len(ours & theirs) / (len(ours) + len(theirs)), 0.99)
        return round(dice, 4), "similar" if dice >= 0.5 else "new"


def compare(comparer: Comparer, pairs: list[tuple[str, str]]) -> list[tuple[float, Verdict]]:
    return [
        comparer.judge(first, second, cosine)
        for (first, second), cosine in zip(pairs, cosines(comparer, pairs).tolist(), strict=True)
    ]


def cosines(comparer: Comparer, pairs: list[tuple[str, str]]) -> NDArray[np.float32]:
    vectors = comparer.embed([text for pair in pairs for text in pair])
    products: NDArray[np.float32] = (vectors[0::2] * vectors[1::2]).sum(1)
    return products
