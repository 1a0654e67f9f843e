"""A user's candidates from the whole catalogue, each with every signal that the fusion weighs."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from models.gpu import on
from models.layers import pad
from models.recommender import fusion
from models.recommender.content import Content
from models.recommender.cooccurrence import NEXT, SOON_AFTER, TOGETHER, Arrays, Cooccurrence
from models.recommender.network import History, Items, Network
from models.recommender.sparse import Rows, Table, pair_products

_LEADS = np.float32(0.6) ** np.arange(3, dtype=np.float32)  # the last clicks, in finding candidates


class Signals:
    """Of one trained network with its counts, and one edition of the catalogue."""

    def __init__(self, network: Network, items: Items, counts: Arrays, content: Content) -> None:
        trained = items.trained.cpu().numpy()
        self.content, self.cooccurrence = content, Cooccurrence(counts, trained)
        self._network, self._vectors = network.reader(), network.vectors(items)
        self._new = trained == 0

    def __call__(
        self,
        histories: Sequence[History],
        barred: Sequence[History],
        allowed: NDArray[np.bool_],
        count: int,
        without: Collection[str] = (),
    ) -> tuple[Rows, Tensor]:
        """Each user's candidates, padded with 0, and their features."""
        device = self._vectors.device
        recent = pad([history[::-1][: fusion.RECENT] for history in histories])
        seen, unwanted, closed = on(
            device, [pad(histories), pad([[0, *b] for b in barred]), ~allowed]
        )
        logits = self._network.scores(histories, self._vectors)
        # Against the unseen items, so that no filter changes an item's score.
        unseen = logits.scatter(1, seen, -1e4)
        unseen[:, 0] = -1e4
        top = unseen.amax(1, keepdim=True)
        total = top + unseen.sub_(top).exp_().sum(1, True, dtype=torch.float64).log().float()
        total, top = total.clamp(min=-20), top.clamp(min=-20)

        promise = on(device, [self._promise(recent, without)])[0]
        promise.add_(logits, alpha=int("network" not in without))
        promise = promise.masked_fill_(closed, -torch.inf).scatter_(1, unwanted, -torch.inf)
        best, chosen = promise.topk(min(count, len(closed)), sorted=False)
        chosen = chosen.masked_fill(best == -torch.inf, 0)
        candidates, logits = chosen.cpu().numpy(), logits.gather(1, chosen)

        viewed, single, paired = on(
            device, [recent, self._single(histories, candidates), self._paired(recent, candidates)]
        )
        by_network = torch.stack([(logits - total) / 3 + 2.5, (logits - top) / 3], 2)
        cosines = self._vectors[chosen] @ self._vectors[viewed].mT
        return candidates, fusion.features(
            torch.cat([by_network, single], 2), torch.cat([cosines[None], paired]), viewed > 0
        )

    def _promise(self, recent: Rows, without: Collection[str]) -> Table:
        """What is added to the network's logits to find candidates that it would overlook."""
        last = recent[:, : len(_LEADS)]
        user, age = np.nonzero(last)
        shape = len(last), len(self._new)
        places = user.astype(np.int32), last[user, age].astype(np.int32)
        leads = csr_array((_LEADS[age], places), shape)
        worded, together = 4 * ("text" not in without), 1.5 * ("co-occurrence" not in without)
        promise: Table = self.content.worded_like(worded * leads).toarray()
        promise += (together * leads @ self.cooccurrence.together).toarray()
        return promise

    def _single(self, histories: Sequence[History], candidates: Rows) -> Table:
        clicks = self.cooccurrence.clicks
        columns = (
            np.log1p(clicks[candidates, 0]) / 2,
            np.log1p(clicks[candidates, 1]) / 2,
            np.log1p(clicks[[history[-1:] for history in histories], 0]) / 2,
            np.log([[min(len(history), 50)] for history in histories]),
            self._new[candidates],
        )
        return np.stack(np.broadcast_arrays(*columns), 2, dtype=np.float32)

    def _paired(self, recent: Rows, candidates: Rows) -> Table:
        content, logs = self.content, self.cooccurrence.between(recent, candidates)
        rarity = (self.cooccurrence.clicks[:, 0] + 3) ** -0.5
        ours, theirs = rarity[recent][:, None], rarity[candidates][:, :, None]
        cosines = (content.classes, content.title, content.text, content.phrases)
        columns = (
            content.time(recent[:, None], candidates[:, :, None]),
            content.taxonomy(recent, candidates),
            *(pair_products(matrix, recent, matrix, candidates) for matrix in cosines),
            *np.moveaxis(logs, 3, 0),
            3 * np.expm1(logs[..., TOGETHER]) * ours * theirs,
            3 * (np.expm1(logs[..., NEXT]) + np.expm1(logs[..., SOON_AFTER])) * ours**2,
        )
        return np.stack(columns, dtype=np.float32)
