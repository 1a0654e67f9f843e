"""ESDRec, after Xu Songyuan and Liu Feng's recommendation model for earth-science data.

Where the paper is silent or we depart from it:
- Summed word vectors are scaled to one length, or a long abstract would saturate the LSTM.
- The dense layers also see the element-wise product of user and candidate, and the attention
  has a residual connection.
- The softmax is over a sample of the catalogue; a history is its last 20 clicks.
- The two relevance formulas are ours, and their weights are chosen on held-out clicks.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import product
from typing import Self

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from models.base import Floats, Split, TrainedModel, draw, require
from models.recommender.fallback import LIST_LENGTH, Popular
from models.recommender.features import words
from models.recommender.network import Network, examples, train
from models.recommender.relevance import Relevance
from models.training import Run, device_of
from models.word2vec import DIMENSIONS, train_vectors
from schemas.errors import TooLittleData
from schemas.events import Item
from schemas.results import RecommendedItem

History = Sequence[str]  # item ids, oldest first

_MIN_CLICKS = 3
_HELD_OUT_SHARE, _HELD_OUT_USERS = 0.25, 2_000
_FUSION_WEIGHTS = (0.0, 0.5, 1.0, 2.0, 4.0)
_USERS_AT_ONCE = 64


class Spec(msgspec.Struct):
    vocabulary: list[str]
    trained_on: date
    time_weight: float = 0.0
    taxonomy_weight: float = 0.0


@dataclass(frozen=True)
class Data(Split[History]):
    """Of a held-out history, only the last click is held out; the rest is in `train` as well."""

    items: list[Item]


class Model(TrainedModel[Data, Spec]):
    spec_type = Spec
    loss_name = "1 - NDCG@10"
    baseline_name = "popular items"
    network: Network

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        self.network = Network(len(spec.vocabulary), DIMENSIONS).to(device)
        self._word_rows = {word: row for row, word in enumerate(spec.vocabulary)}
        self._items: list[Item] = []
        self._rows: dict[str, int] = {}
        self._texts = torch.zeros(1, DIMENSIONS, device=device)  # row 0 is padding
        self.update([])

    @classmethod
    def split(cls, items: Iterable[Item], histories: Iterable[tuple[str, History]]) -> Data:
        catalogue = list(items)
        known = {item.item_id for item in catalogue}
        drawn = [
            (draw(user), [item for item in clicks if item in known]) for user, clicks in histories
        ]
        data = Data([], [], catalogue)
        for number, history in sorted(drawn):
            if len(history) < _MIN_CLICKS:
                continue
            if number < _HELD_OUT_SHARE and len(data.held_out) < _HELD_OUT_USERS:
                data.held_out.append(history)
                history = history[:-1]
            data.train.append(history)
        require(data, f"users with {_MIN_CLICKS} or more clicks on items of the catalogue")
        return data

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self:
        sentences = [words(item) for item in data.items]
        if not any(sentences):
            raise TooLittleData("no item of the catalogue has a title or a description")
        vocabulary, vectors = train_vectors(sentences, skip_gram=True, min_count=1, seed=run.seed)
        rng = run.start()
        model = cls(Spec(vocabulary, datetime.now(UTC).date()), run.device)
        # Word2Vec's vectors share one direction, which would make all sums look alike.
        counts = Counter(word for sentence in sentences for word in sentence)
        shared = np.average(vectors, 0, weights=[counts[word] for word in vocabulary])
        model.network.words.copy_(torch.from_numpy(vectors - shared))
        model.update(data.items)
        training = examples([model._tokens(history) for history in data.train])
        held_out = [(tokens[:-1], tokens[-1]) for tokens in map(model._tokens, data.held_out)]
        train(model.network, model._texts, training, held_out, rng, run)
        model._choose_fusion(data.held_out)
        return model

    def update(self, items: Iterable[Item]) -> None:
        """Take in new and changed items. They can be recommended at once, from their metadata."""
        changed = {}
        for item in items:
            row = self._rows.setdefault(item.item_id, len(self._rows))
            if self._items[row : row + 1] != [item]:
                self._items[row : row + 1] = [item]
                changed[row + 1] = item
        if changed:
            grown = len(self._items) + 1 - len(self._texts)
            self._texts = torch.cat([self._texts, self._texts.new_zeros(grown, DIMENSIONS)])
            self._texts[list(changed)] = self._embed(changed.values())
        self._withdrawn = np.flatnonzero([item.withdrawn for item in self._items])
        self._relevance = Relevance(self._items, self.spec.trained_on)

    def knows(self, history: History) -> bool:
        return any(item_id in self._rows for item_id in history)

    def recommend(
        self, histories: Sequence[History], seen: Sequence[Collection[str]]
    ) -> list[list[RecommendedItem]]:
        """A list for each history that the model `knows`."""
        lists = []
        for last, scores, time, taxonomy in self._signals(histories, seen):
            fused = scores + self.spec.time_weight * time + self.spec.taxonomy_weight * taxonomy
            lists.append(
                [
                    RecommendedItem(
                        self._items[row].item_id,
                        round(float(fused[row]), 4),
                        _reason(last, time[row], taxonomy[row]),
                    )
                    for row in self._best(fused)
                ]
            )
        return lists

    def losses(self, data: Data) -> Floats:
        self.update(data.items)
        before = [history[:-1] for history in data.held_out]
        return _losses(self.recommend(before, before), data.held_out)

    @classmethod
    def baseline_losses(cls, data: Data) -> Floats:
        popular = Popular(Counter(item for each in data.train for item in set(each)), data.items)
        return _losses([popular.recommend(set(each[:-1])) for each in data.held_out], data.held_out)

    def _embed(self, items: Iterable[Item]) -> torch.Tensor:
        known = self._word_rows
        bags = [[known[word] for word in words(item) if word in known] for item in items]
        device = device_of(self.network)
        sums = torch.nn.functional.embedding_bag(
            torch.tensor([row for bag in bags for row in bag], dtype=torch.long, device=device),
            self.network.words,
            torch.tensor([0, *map(len, bags[:-1])], device=device).cumsum(0),
            mode="sum",
        )
        scaled: torch.Tensor = torch.nn.functional.normalize(sums, dim=1) * DIMENSIONS**0.5
        return scaled

    def _tokens(self, history: History) -> list[int]:
        return [self._rows[item_id] + 1 for item_id in history if item_id in self._rows]

    def _signals(
        self, histories: Sequence[History], seen: Sequence[Collection[str]]
    ) -> Iterator[tuple[Item, Floats, Floats, Floats]]:
        """For each user: the last item, the network's scores, and both relevances to that item."""
        for start in range(0, len(histories), _USERS_AT_ONCE):
            part = slice(start, start + _USERS_AT_ONCE)
            tokens = [self._tokens(history) for history in histories[part]]
            ranked = self.network.rank(tokens, self._texts)
            for history, excluded, scores in zip(tokens, seen[part], ranked, strict=True):
                scores[[self._rows[item] for item in excluded if item in self._rows]] = -np.inf
                scores[self._withdrawn] = -np.inf
                last = history[-1] - 1
                time, taxonomy = self._relevance.time(last), self._relevance.taxonomy(last)
                yield self._items[last], scores, time, taxonomy

    def _best(self, scores: Floats) -> list[int]:
        """Items with the same text tie, so their ids, not their rows, settle the order."""
        cut = np.partition(scores, -min(LIST_LENGTH, len(scores)))[-min(LIST_LENGTH, len(scores))]
        rows = np.flatnonzero((scores >= cut - 1e-4) & (scores > -np.inf)).tolist()
        rows.sort(key=lambda row: (-round(float(scores[row]), 4), self._items[row].item_id))
        return rows[:LIST_LENGTH]

    def _choose_fusion(self, held_out: Sequence[History]) -> None:
        grid = np.array(list(product(_FUSION_WEIGHTS, repeat=2)), dtype=np.float32)
        gains = np.zeros(len(grid))
        before = [history[:-1] for history in held_out]
        for history, (_, scores, time, taxonomy) in zip(
            held_out, self._signals(before, before), strict=True
        ):
            fused = scores + grid[:, :1] * time + grid[:, 1:] * taxonomy
            gains += _gain((fused >= fused[:, [self._rows[history[-1]]]]).sum(1))
        self.spec.time_weight, self.spec.taxonomy_weight = grid[gains.argmax()].tolist()


def _gain(ranks: NDArray[np.integer]) -> Floats:
    return np.where(ranks <= LIST_LENGTH, 1 / np.log2(ranks + 1), 0.0)


def _losses(lists: Sequence[list[RecommendedItem]], histories: Sequence[History]) -> Floats:
    ranks = [
        next((n for n, item in enumerate(items, 1) if item.item_id == history[-1]), LIST_LENGTH + 1)
        for items, history in zip(lists, histories, strict=True)
    ]
    return 1 - _gain(np.array(ranks))


def _reason(last: Item, time: float, taxonomy: float) -> str:
    shared = [
        *(["the category"] if taxonomy == 1 else ["a broader category"] if taxonomy else []),
        *(["part of the period"] if time > 0.5 else []),
    ]
    also = f"; shares {' and '.join(shared)} with {last.item_id}" if shared else ""
    return f"predicted from recent clicks{also}"
