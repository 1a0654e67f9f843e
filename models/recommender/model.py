"""ESDRec (Xu Songyuan and Liu Feng), with its fusion grown. `paper/` holds the paper's own recipe.

The default departs from the paper:
- An item is its own embedding plus learned embeddings of its words and categories, not Word2Vec.
- The LSTM reads forwards only, so one pass trains on every click, and a candidate is scored by its
  cosine with the user, so that the whole catalogue costs one product.
- The fusion is a small network, learned on held-out clicks. Beside the network's score and the
  paper's two relevances it weighs text similarity, co-occurrence and popularity.
"""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.base import Artifact
from models.cores import work_through
from models.recommender import cooccurrence, fusion, network, vocabulary
from models.recommender.catalogue import Catalogue
from models.recommender.fusion import Fusion
from models.recommender.network import History, Items, Network
from models.recommender.paper import model as paper
from models.recommender.ranking import Data, Ranker, last_discovery
from models.recommender.signals import Signals
from models.recommender.sparse import Rows, Table
from models.training import Run, batches, device_of, in_double
from schemas.errors import TooLittleData

_CANDIDATES = 200
_FUSION_USERS = 30_000  # whose last click the fusion learns from
_STOPPING_USERS = 6_000  # of those, for early stopping
# For this share of those users, this share of the items is made to look new.
_REHEARSALS, _AS_NEW = 0.2, 0.2


class Spec(msgspec.Struct):
    item_ids: list[str]  # those with an embedding and counts of their own, from row 1
    terms: dict[str, float]


class _Learned(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.sequence = Network(len(spec.item_ids) + 1, len(spec.terms) + 1)
        self.fusion = Fusion()


class Model(Ranker[Spec]):
    spec_type = Spec
    network: _Learned

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        self.network = _Learned(spec).to(device).eval()
        self._trained = {item_id: row for row, item_id in enumerate(spec.item_ids, 1)}
        self._vocabulary = vocabulary.Vocabulary(spec.terms)
        self._cooccurrence: cooccurrence.Arrays = {}
        self._bound: Signals | None = None
        self._fusion: Fusion | None = None  # as it serves
        self._without: Collection[str] = ()

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Any:
        if variant == "paper":
            return paper.Model.train(data, variant, run)
        return cls.train_with_examples(data, run)[0]

    @classmethod
    def train_with_examples(cls, data: Data, run: Run) -> "tuple[Model, Tensor]":
        """The fusion must learn from clicks that the signals have not seen, so all is done twice:
        without users' last clicks, for its examples and the number of epochs, and then with them.
        """
        catalogue, rng = data.catalogue, run.start()
        model = cls(Spec(list(catalogue.rows), vocabulary.choose(data.items)), run.device)
        histories = [catalogue.known(history) for history in data.train]
        ends = [last_discovery(history) for history in histories]
        # Were every user of two clicks cut short, the first pass might have nothing to learn from.
        eligible = [n for n, end in enumerate(ends) if end > 1 or (end and n % 2)]
        held = set(rng.permutation(eligible)[:_FUSION_USERS].tolist())
        shortened = [each[: ends[n]] if n in held else each for n, each in enumerate(histories)]
        held_out = [histories[n][: ends[n] + 1] for n in sorted(held)]
        if not held_out:
            raise TooLittleData("too few users have viewed more than one item")

        epochs = model._learn(catalogue, shortened, held_out[:_STOPPING_USERS], rng, run)
        examples = model._examples(catalogue, held_out, rng)
        model.learn_fusion(examples, run)
        model._learn(catalogue, histories, epochs, rng, run)
        return model, examples

    def refit(self, data: Data, run: Run) -> None:
        catalogue = data.catalogue
        histories = [catalogue.known(history) for history in data.whole]
        self._bound, self._cooccurrence = None, cooccurrence.count(histories, len(catalogue.items))
        network.train(
            self.network.sequence, self._items(catalogue), histories, None, run.start(), run
        )

    def learn_fusion(self, examples: Tensor, run: Run, without: Collection[str] = ()) -> None:
        """Anew, and perhaps without some signals."""
        rng = run.start()
        self._without, self._fusion = without, None
        self.network.fusion = Fusion().to(run.device)
        fusion.train(self.network.fusion, examples, rng, Run(run.device), without)

    def save(self) -> Artifact:
        return self._artifact(
            {f"pairs.{n}": torch.from_numpy(a) for n, a in self._cooccurrence.items()}
        )

    def _restore(self, weights: dict[str, Tensor]) -> None:
        names = [name for name in weights if name.startswith("pairs.")]
        self._cooccurrence = {n.removeprefix("pairs."): weights.pop(n).numpy() for n in names}
        super()._restore(weights)

    @classmethod
    def load(cls, artifact: Artifact, device: torch.device) -> Any:
        if "item_ids" in msgspec.json.decode(artifact.spec, type=dict[str, msgspec.Raw]):
            return super().load(artifact, device)
        return paper.Model.load(artifact, device)

    def _learn(
        self,
        catalogue: Catalogue,
        histories: Sequence[History],
        held_out: Sequence[History] | int,
        rng: np.random.Generator,
        run: Run,
    ) -> int:
        sequence = self.network.sequence = _Learned(self.spec).sequence.to(run.device)
        self._cooccurrence = cooccurrence.count(histories, len(catalogue.items))
        return network.train(sequence, self._items(catalogue), histories, held_out, rng, run)

    def _items(self, catalogue: Catalogue, new: NDArray[np.bool_] | bool = False) -> Items:
        trained = [0, *(self._trained.get(item_id, 0) for item_id in catalogue.rows)]
        items = Items(np.where(new, 0, trained), *self._vocabulary.encode(catalogue.items))
        return items.to(device_of(self.network))

    def _signals(self, catalogue: Catalogue, new: NDArray[np.bool_] | bool = False) -> Signals:
        items = self._items(catalogue, new)
        return Signals(self.network.sequence, items, self._cooccurrence, catalogue.content)

    def _bind(self, catalogue: Catalogue) -> Signals:
        if self._bound is None or self._bound.content is not catalogue.content:
            self._bound = None  # or both would be in memory at once
            self._bound = self._signals(catalogue)
        return self._bound

    def _examples(
        self, catalogue: Catalogue, held_out: Sequence[History], rng: np.random.Generator
    ) -> Tensor:
        """For each user whose last click is among their candidates: that one first."""
        size, examples = len(catalogue.items), dict[tuple[bool, int], Tensor]()
        everything = np.arange(size) > 0  # what is withdrawn now was on offer then
        rehearsing = rng.random(len(held_out)) < _REHEARSALS
        for rehearse in (False, True):
            signals = self._signals(catalogue, rehearse & (rng.random(size) < _AS_NEW))
            users = [
                each for each, flag in zip(held_out, rehearsing, strict=True) if flag == rehearse
            ]

            def add(
                rows: Rows,
                signals: Signals = signals,
                users: list[History] = users,
                turn: bool = rehearse,
            ) -> None:
                before = [users[row][:-1] for row in rows]
                candidates, features = signals(before, before, everything, _CANDIDATES)
                features = features.half()
                features[torch.from_numpy(candidates == 0)] = torch.nan
                user, place = np.nonzero(candidates == [users[row][-1:] for row in rows])
                found = features[user]
                found[np.arange(len(user)), place], found[:, 0] = (
                    features[user, 0],
                    features[user, place],
                )
                examples[turn, rows[0]] = found

            lengths = np.array([len(history) for history in users], dtype=int)
            work_through(add, batches(lengths, network.users_at_once(size)))
        return torch.cat([examples[key] for key in sorted(examples)])

    def _score(
        self,
        catalogue: Catalogue,
        histories: Sequence[History],
        barred: Sequence[History],
        allowed: NDArray[np.bool_],
        k: int,
    ) -> tuple[Rows, Table]:
        signals = self._bind(catalogue)
        candidates, features = signals(
            histories, barred, allowed, max(k, _CANDIDATES), self._without
        )
        self._fusion = self._fusion or in_double(self.network.fusion)
        return fusion.finalists(self.network.fusion, self._fusion, candidates, features, k)

    def _counts(self, catalogue: Catalogue, recent: Rows, listed: Rows) -> Table:
        return self._bind(catalogue).cooccurrence.between(recent, listed)
