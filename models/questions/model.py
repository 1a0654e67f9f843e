"""Sim-BiLSTM-CNN, after Liu Zhichao et al.'s similarity matching of rice questions.

Where the paper is silent or we depart from it:
- Vectors have unit length, so the distance that is trained and the cosine that is used agree.
- A logistic curve fitted on held-out pairs turns the cosine into a probability.
- The paper has two classes. Our `duplicate` also needs a cosine at which held-out pairs were
  right 95% of the time, and no difference in characters that the model has never seen.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from models.base import Floats, Split, TrainedModel, hold_out
from models.questions.fallback import Comparer, Overlap, compare, cosines
from models.questions.features import FIRST_KNOWN, Alphabet, normalise
from models.questions.network import Example, Network, train
from models.training import Run
from models.word2vec import DIMENSIONS, train_vectors
from schemas.errors import TooLittleData
from schemas.events import Pair, Question
from schemas.results import Verdict

_PRECISION = 0.95
_Z = 1.645  # one-sided 95% confidence


class Spec(msgspec.Struct):
    characters: list[str]  # those of the training pairs come first
    taught: int  # how many they are
    slope: float = 0.0
    intercept: float = 0.0
    duplicate_cosine: float | None = None


@dataclass(frozen=True)
class Data(Split[Pair]):
    questions: list[str]


class Model(TrainedModel[Data, Spec]):
    spec_type = Spec
    loss_name = "Brier score"
    baseline_name = "textual overlap"
    network: Network

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        self._alphabet = Alphabet(spec.characters)
        self.network = Network(self._alphabet.size, DIMENSIONS).to(device)
        self._taught = set(spec.characters[: spec.taught])

    @classmethod
    def split(cls, pairs: Iterable[Pair], questions: Iterable[Question]) -> Data:
        # Pairs often share their first question, and then belong on one side.
        split = hold_out(pairs, lambda pair: normalise(pair.text_a), "labelled pairs")
        if any(len({pair.label for pair in side}) < 2 for side in (split.train, split.held_out)):
            raise TooLittleData("the training and held-out pairs each need both labels, 0 and 1")
        return Data(
            split.train, split.held_out, [each.text for each in questions if not each.withdrawn]
        )

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self:
        paired = [normalise(text) for pair in _texts(data.train) for text in pair]
        corpus = dict.fromkeys([*paired, *map(normalise, data.questions)])
        characters, vectors = train_vectors(
            [list(text) for text in corpus], skip_gram=False, min_count=1, seed=run.seed
        )
        taught = set("".join(paired))
        order = sorted(range(len(characters)), key=lambda row: characters[row] not in taught)
        rng = run.start()
        model = cls(Spec([characters[row] for row in order], len(taught)), run.device)
        # At one length, a rare character such as a pest's name weighs as much as a common one.
        vectors = vectors[order] - vectors.mean(0)
        scaled = torch.nn.functional.normalize(torch.from_numpy(vectors)) * DIMENSIONS**0.5
        model.network.characters.weight.data[FIRST_KNOWN:] = scaled.to(run.device)
        train(model.network, model._examples(data.train), model._examples(data.held_out), rng, run)
        model._calibrate(data.held_out)
        return model

    def embed(self, texts: list[str]) -> NDArray[np.float32]:
        return self.network.embed([self._alphabet.encode(text) for text in texts])

    def judge(self, first: str, second: str, cosine: float) -> tuple[float, Verdict]:
        first, second = normalise(first), normalise(second)
        if first == second:
            return 1.0, "duplicate"
        logit = self.spec.slope * cosine + self.spec.intercept
        probability = min(round(0.5 + 0.5 * math.tanh(logit / 2), 4), 0.9999)
        if probability < 0.5:
            return probability, "new"
        needed = self.spec.duplicate_cosine
        sure = needed is not None and cosine >= needed and {*first} ^ {*second} <= self._taught
        return probability, "duplicate" if sure else "similar"

    def losses(self, data: Data) -> Floats:
        return _brier(self, data.held_out)

    @classmethod
    def baseline_losses(cls, data: Data) -> Floats:
        return _brier(Overlap(), data.held_out)

    def _examples(self, pairs: list[Pair]) -> list[Example]:
        encode = self._alphabet.encode
        return [(encode(pair.text_a), encode(pair.text_b), pair.label) for pair in pairs]

    def _calibrate(self, pairs: list[Pair]) -> None:
        from sklearn.linear_model import LogisticRegression  # only training needs it

        found, same = cosines(self, _texts(pairs)), np.array([pair.label for pair in pairs])
        curve = LogisticRegression(C=100).fit(found[:, None], same)
        self.spec.slope, self.spec.intercept = float(curve.coef_[0, 0]), float(curve.intercept_[0])
        self.spec.duplicate_cosine = safe_threshold(found, same)


def safe_threshold(scores: Floats, same: NDArray[np.integer]) -> float | None:
    """The lowest score from which precision is 95% by Wilson's lower bound, if there is one."""
    order = np.argsort(-scores, kind="stable")
    count = np.arange(1, len(order) + 1)
    precision = same[order].cumsum() / count
    spread = _Z * np.sqrt(precision * (1 - precision) / count + _Z**2 / (4 * count**2))
    bound = (precision + _Z**2 / (2 * count) - spread) / (1 + _Z**2 / count)
    last_of_tie = np.append(np.diff(scores[order]) < 0, True)
    safe = np.flatnonzero((bound >= _PRECISION) & last_of_tie)
    return float(scores[order[safe[-1]]]) if len(safe) else None


def _texts(pairs: list[Pair]) -> list[tuple[str, str]]:
    return [(pair.text_a, pair.text_b) for pair in pairs]


def _brier(comparer: Comparer, pairs: list[Pair]) -> Floats:
    probabilities = np.array([probability for probability, _ in compare(comparer, _texts(pairs))])
    errors: Floats = (probabilities - [pair.label for pair in pairs]) ** 2
    return errors
