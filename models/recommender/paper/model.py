"""ESDRec, after Xu Songyuan and Liu Feng's recommendation model for earth-science data.

Where the paper is silent or we depart from it:
- Summed word vectors are scaled to one length, or a long abstract would saturate the LSTM.
- The dense layers also see the element-wise product of user and candidate, and the attention
  has a residual connection.
- The softmax is over a sample of the catalogue; a history is its last 20 clicks.
- The two relevance formulas are ours, and their weights are chosen on held-out clicks.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Self

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from models.recommender.catalogue import Catalogue
from models.recommender.features import words
from models.recommender.network import History
from models.recommender.paper.network import Network, examples, train
from models.recommender.ranking import Data, Ranker, gain
from models.recommender.sparse import Rows, Table
from models.training import Run, device_of
from models.word2vec import DIMENSIONS, train_vectors
from schemas.errors import TooLittleData
from schemas.events import Item

_FUSION_WEIGHTS = (0.0, 0.5, 1.0, 2.0, 4.0)
_USERS_AT_ONCE = 64


class Spec(msgspec.Struct):
    vocabulary: list[str]
    time_weight: float = 0.0
    taxonomy_weight: float = 0.0


class Model(Ranker[Spec]):
    spec_type = Spec
    network: Network

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        self.network = Network(len(spec.vocabulary), DIMENSIONS).to(device)
        self._word_rows = {word: row for row, word in enumerate(spec.vocabulary)}
        self._items: list[Item] = []
        self._edition: object = None
        self._vectors = torch.zeros(0, DIMENSIONS, device=device)

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self:
        sentences = [_words(item) for item in data.items]
        if not any(sentences):
            raise TooLittleData("no item of the catalogue has a title or a description")
        vocabulary, vectors = train_vectors(sentences, skip_gram=True, min_count=1, seed=run.seed)
        rng, catalogue = run.start(), data.catalogue
        model = cls(Spec(vocabulary), run.device)
        # Word2Vec's vectors share one direction, which would make all sums look alike.
        counts = Counter(word for sentence in sentences for word in sentence)
        shared = np.average(vectors, 0, weights=[counts[word] for word in vocabulary])
        model.network.words.copy_(torch.from_numpy(vectors - shared))
        training = examples([catalogue.known(history) for history in data.train])
        held_out = [catalogue.known(history) for history in data.held_out]
        last_clicks = [(history[:-1], history[-1]) for history in held_out]
        train(model.network, model._texts(catalogue), training, last_clicks, rng, run)
        model._choose_fusion(catalogue, held_out)
        return model

    def _texts(self, catalogue: Catalogue) -> torch.Tensor:
        """Only new and changed items are read."""
        if self._edition is not catalogue.edition:
            items, known = catalogue.items, self._items
            changed = [n for n, item in enumerate(items) if known[n : n + 1] != [item]]
            vectors = self._vectors.new_zeros(len(items), DIMENSIONS)
            vectors[: len(known)] = self._vectors[: len(items)]
            if changed:
                vectors[changed] = self._embed([items[row] for row in changed])
            self._items, self._edition, self._vectors = list(items), catalogue.edition, vectors
        return self._vectors

    def _bind(self, catalogue: Catalogue) -> object:
        return catalogue.content, self._texts(catalogue)

    def _embed(self, items: Sequence[Item]) -> torch.Tensor:
        known = self._word_rows
        bags = [[known[word] for word in _words(item) if word in known] for item in items]
        device = device_of(self.network)
        sums = torch.nn.functional.embedding_bag(
            torch.tensor([row for bag in bags for row in bag], dtype=torch.long, device=device),
            self.network.words,
            torch.tensor([0, *map(len, bags[:-1])], device=device).cumsum(0),
            mode="sum",
        )
        scaled: torch.Tensor = torch.nn.functional.normalize(sums, dim=1) * DIMENSIONS**0.5
        return scaled

    def _signals(
        self, catalogue: Catalogue, histories: Sequence[History], barred: Sequence[History]
    ) -> Iterator[tuple[Table, Table, Table]]:
        """For each user: the network's scores, and both relevances to their last item."""
        content = catalogue.content
        for start in range(0, len(histories), _USERS_AT_ONCE):
            part = slice(start, start + _USERS_AT_ONCE)
            ranked = self.network.rank(histories[part], self._texts(catalogue))
            ranked = np.insert(ranked, 0, -np.inf, axis=1)
            for history, unwanted, scores in zip(
                histories[part], barred[part], ranked, strict=True
            ):
                scores[list(unwanted)] = -np.inf
                last = history[-1]
                yield scores, content.time_of_all(last), content.taxonomy_of_all(last)

    def _score(
        self,
        catalogue: Catalogue,
        histories: Sequence[History],
        barred: Sequence[History],
        allowed: NDArray[np.bool_],
        k: int,
    ) -> tuple[Rows, Table]:
        time_weight, taxonomy_weight = self.spec.time_weight, self.spec.taxonomy_weight
        fused = np.stack(
            [
                np.where(allowed, scores + time_weight * time + taxonomy_weight * taxonomy, -np.inf)
                for scores, time, taxonomy in self._signals(catalogue, histories, barred)
            ]
        )
        best, rows = torch.from_numpy(fused).topk(min(k + 50, len(allowed)))  # and some that tie
        return (rows * best.isfinite()).numpy(), best.nan_to_num(neginf=0).numpy()

    def _choose_fusion(self, catalogue: Catalogue, held_out: Sequence[History]) -> None:
        grid = np.array(list(product(_FUSION_WEIGHTS, repeat=2)), dtype=np.float32)
        gains = np.zeros(len(grid))
        before = [history[:-1] for history in held_out]
        for history, (scores, time, taxonomy) in zip(
            held_out, self._signals(catalogue, before, before), strict=True
        ):
            fused = scores + grid[:, :1] * time + grid[:, 1:] * taxonomy
            gains += gain((fused >= fused[:, history[-1:]]).sum(1))
        self.spec.time_weight, self.spec.taxonomy_weight = grid[gains.argmax()].tolist()


def _words(item: Item) -> list[str]:
    return words(f"{item.title}\n{item.description}")
