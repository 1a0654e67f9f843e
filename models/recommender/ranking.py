"""What both variants share: their data, and the way from scores to lists."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from models.base import Floats, Split, TrainedModel, draw, require
from models.cores import work_through
from models.gpu import within_memory
from models.layers import pad
from models.recommender.catalogue import Catalogue
from models.recommender.fallback import LIST_LENGTH, Popular
from models.recommender.fusion import RECENT
from models.recommender.network import users_at_once
from models.recommender.reasons import explain
from models.recommender.sparse import Rows, Table
from models.training import batches
from schemas.events import Item
from schemas.results import RecommendedItem

History = Sequence[str]  # item ids, oldest first

# Telling two models apart takes more users than telling one from popularity.
_HELD_OUT_SHARE, _HELD_OUT_USERS, _COMPARED_USERS = 0.25, 500, 2_000


@dataclass(frozen=True)
class Data(Split[History]):
    """Of a held-out history, only the last click is held out; the rest is in `train` as well."""

    items: list[Item]
    whole: list[History]  # with nothing held out

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.items)


class Ranker[Spec: msgspec.Struct](TrainedModel[Data, Spec]):
    loss_name = "1 - NDCG@10"
    baseline_name = "popular items"

    @classmethod
    def split(
        cls,
        items: Iterable[Item],
        histories: Iterable[tuple[str, History]],
        unlearned: Collection[str] | None = None,
    ) -> Data:
        """Only `unlearned` users, if given, have a click held out: a rival knows the others'."""
        data = Data([], [], list(items), [])
        known = data.catalogue.rows
        drawn = [(draw(user), [i for i in ids if i in known], user) for user, ids in histories]
        share, most = _HELD_OUT_SHARE, _HELD_OUT_USERS
        if unlearned is not None:
            most = min(_COMPARED_USERS, int(share * len(drawn)))
            share = 2 * share  # for they may be few
        for number, history, user in sorted(drawn):
            if len(history) < 2:
                continue
            data.whole.append(history)
            held = number < share and len(data.held_out) < most
            held = held and (unlearned is None or user in unlearned)
            if held and (end := last_discovery(history)) > 1:
                data.held_out.append(history[: end + 1])
                data.keys.append(user)
                history = history[:end]
            data.train.append(history)
        require(data, "users with 3 or more clicks on items of the catalogue")
        return data

    @abstractmethod
    def _bind(self, catalogue: Catalogue) -> object:
        """Make what `_score` needs of this edition, before several threads ask for it."""

    @abstractmethod
    def _score(
        self,
        catalogue: Catalogue,
        histories: Sequence[Sequence[int]],
        barred: Sequence[Sequence[int]],
        allowed: NDArray[np.bool_],
        k: int,
    ) -> tuple[Rows, Table]:
        """For each user at least the best `k` rows with their scores, in any order. Row 0 pads."""

    def _counts(self, catalogue: Catalogue, recent: Rows, listed: Rows) -> Table | None:
        """Co-occurrences, if the variant has any."""
        return None

    def recommend(
        self,
        catalogue: Catalogue,
        histories: Sequence[History],
        barred: Sequence[Collection[str]],
        k: int = LIST_LENGTH,
        allowed: NDArray[np.bool_] | None = None,
    ) -> list[list[RecommendedItem]]:
        """A list for each history, which must have an item of the catalogue."""
        within_memory(lambda _: self._bind(catalogue), [np.arange(1)])
        known = [catalogue.known(history) for history in histories]
        open_rows = catalogue.offered if allowed is None else allowed
        lists: list[list[RecommendedItem]] = [[] for _ in histories]

        def fill(users: Rows) -> None:
            part = [known[user] for user in users]
            unwanted = [catalogue.known(barred[user]) for user in users]
            listed, scores = catalogue.best(
                *self._score(catalogue, part, unwanted, open_rows, k), k
            )
            recent = pad([history[::-1][:RECENT] for history in part])
            counts = self._counts(catalogue, recent, listed)
            for user, items in zip(
                users, explain(catalogue, recent, listed, scores, counts), strict=True
            ):
                lists[user] = items

        lengths = np.array([len(history) for history in known])
        parts = batches(lengths, users_at_once(len(catalogue.items)))
        work_through(fill, parts)
        return lists

    def losses(self, data: Data) -> Floats:
        before = [history[:-1] for history in data.held_out]
        return _losses(self.recommend(data.catalogue, before, before), data.held_out)

    @classmethod
    def baseline_losses(cls, data: Data) -> Floats:
        return _popular_losses(data.catalogue, data.train, data.held_out)

    @classmethod
    def local_losses(cls, data: Data, rows: Rows) -> Floats:
        held_out = [data.held_out[row] for row in rows]
        return _popular_losses(data.catalogue, [each[:-1] for each in held_out], held_out)


def _popular_losses(
    catalogue: Catalogue, counted: Sequence[History], held_out: Sequence[History]
) -> Floats:
    popular = Popular(Counter(item for each in counted for item in set(each)), catalogue)
    return _losses([popular.recommend(set(each[:-1])) for each in held_out], held_out)


def last_discovery(history: Sequence[Hashable]) -> int:
    """The place of the last click on an item not seen before. No list offers any other."""
    return history.index(list(dict.fromkeys(history))[-1]) if history else 0


def gain(ranks: NDArray[np.number], k: int = LIST_LENGTH) -> Floats:
    return np.where(ranks <= k, 1 / np.log2(ranks + 1), 0.0)


def ranks(lists: Sequence[Sequence[str]], histories: Sequence[History]) -> Floats:
    """Of each history's last click in its list, from 1; infinite if it is not there."""
    return np.array(
        [
            listed.index(history[-1]) + 1 if history[-1] in listed else np.inf
            for listed, history in zip(lists, histories, strict=True)
        ]
    )


def _losses(lists: Sequence[list[RecommendedItem]], histories: Sequence[History]) -> Floats:
    return 1 - gain(ranks([[item.item_id for item in items] for items in lists], histories))
