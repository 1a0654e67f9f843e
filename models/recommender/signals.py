"""A user's candidates from the whole catalogue, each with every signal that the fusion weighs."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from models.layers import pad
from models.recommender import fusion
from models.recommender.candidates import choose, cosines
from models.recommender.content import Content
from models.recommender.cooccurrence import NEXT, SOON_AFTER, TOGETHER, Arrays, Cooccurrence
from models.recommender.network import History, Items, Network
from models.recommender.sparse import Rows, Table, add_product, pair_products

_LEADS = np.float32(0.6) ** np.arange(3, dtype=np.float32)  # the last clicks, in finding candidates


class Signals:
    """Of one trained network with its counts, and one edition of the catalogue."""

    def __init__(self, network: Network, items: Items, counts: Arrays, content: Content) -> None:
        trained = items.trained.cpu().numpy()
        self.content, self.cooccurrence = content, Cooccurrence(counts, trained)
        self._network, self._vectors = network.reader(), network.vectors(items)
        self._columns, self._on_cpu = self._vectors.T.contiguous(), self._vectors.cpu().numpy()
        self._new = trained == 0
        self._popularity = (np.log1p(self.cooccurrence.clicks.T) / 2).astype(np.float32, "C")
        self._rarity = (self.cooccurrence.clicks[:, 0] + 3) ** -0.5

    def __call__(
        self,
        histories: Sequence[History],
        barred: Sequence[History],
        allowed: NDArray[np.bool_],
        count: int,
        without: Collection[str] = (),
    ) -> tuple[Rows, Tensor]:
        """Each user's candidates, padded with 0, and their features."""
        recent = pad([history[::-1][: fusion.RECENT] for history in histories])
        logits = self._network.scores(histories, self._vectors, self._columns).cpu().numpy()
        unwanted = pad([[0, *each] for each in barred])
        candidates = choose(self._promise(logits, recent, without), allowed, unwanted, count)
        single = self._single(histories, logits, candidates)
        features = fusion.features(single, self._paired(recent, candidates), (recent > 0).sum(1))
        return candidates, torch.from_numpy(features).permute(1, 2, 0)

    def _promise(self, logits: Table, recent: Rows, without: Collection[str]) -> Table:
        """The network's logits, and more, to find candidates that it would overlook."""
        last = recent[:, : len(_LEADS)]
        user, age = np.nonzero(last)
        leads = csr_array((_LEADS[age], (user, last[user, age])), logits.shape)
        promise = logits * ("network" not in without)
        if "text" not in without:
            self.content.add_worded_like(promise, 4 * leads)
        if "co-occurrence" not in without:
            add_product(promise, 1.5 * leads, self.cooccurrence.together)
        return promise

    def _single(self, histories: Sequence[History], logits: Table, candidates: Rows) -> list[Table]:
        """It spoils `logits`."""
        theirs = np.take_along_axis(logits, candidates, 1)
        # Against the unseen items, so that no filter changes an item's score.
        np.put_along_axis(logits, pad([[0, *history] for history in histories]), -1e4, 1)
        top = logits.max(1, keepdims=True, initial=-20)
        total = np.log(np.exp(logits, out=logits).sum(1, keepdims=True).clip(min=np.exp(top)))
        return [
            (theirs - total) / 3 + 2.5,
            (theirs - top) / 3,
            *self._popularity[:, candidates],
            self._popularity[0, [history[-1:] for history in histories]],
            np.log([[min(len(history), 50)] for history in histories]),
            self._new[candidates],
        ]

    def _paired(self, recent: Rows, candidates: Rows) -> Iterator[Table]:
        content = self.content
        yield cosines(self._on_cpu, recent, candidates)
        yield content.time(recent, candidates)
        yield content.taxonomy(recent, candidates)
        for matrix in (content.classes, content.title, content.text, content.phrases):
            yield pair_products(matrix, recent, matrix, candidates)
        yield from (logs := self.cooccurrence.between(recent, candidates))
        ours, theirs = self._rarity[recent][:, :, None], self._rarity[candidates][:, None]
        yield (np.exp(logs[TOGETHER]) - 1) * (3 * ours) * theirs
        yield (np.exp(logs[NEXT]) + np.exp(logs[SOON_AFTER]) - 2) * (3 * ours**2)
