"""Trains each method on part of a log, and has it rank the whole catalogue for a hidden click."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import msgspec
import numpy as np
from scipy.sparse import csr_array

from models.base import draw
from models.recommender.catalogue import Catalogue
from models.recommender.fallback import LIST_LENGTH, Popular
from models.recommender.model import Model
from models.recommender.network import users_at_once
from models.recommender.ranking import History, Ranker, gain, last_discovery, ranks
from models.training import Run
from schemas.errors import TooLittleData
from schemas.events import Item

Protocol = Literal["last-two", "last", "time"]
Log = Sequence[tuple[str, Sequence[tuple[str, int]]]]  # each user's items and times, oldest first

LONGEST = 20  # N of the @N curves
_TEST_USERS = 25_000
_FUTURE_SHARE = 0.1
_OTHERS = ("text", "co-occurrence", "popularity", "context")
_ABLATIONS = {
    "network alone": ("time", "taxonomy", *_OTHERS),
    "network, time and taxonomy": _OTHERS,
    **{f"without {signal}": (signal,) for signal in ("network", "time", "taxonomy", *_OTHERS[:3])},
}


class Figures(msgspec.Struct):
    """At 10, and for the curves at every N from 1."""

    protocol: str
    method: str
    users: int
    recall: float
    ndcg: float
    mrr: float
    coverage: float  # the share of the catalogue that stands in some list
    recall_curve: list[float]
    mrr_curve: list[float]


@dataclass(frozen=True)
class Trial:
    training: Sequence[tuple[str, History]]
    tests: list[History]  # each ends with its hidden click


def trial(log: Log, protocol: Protocol, barred: Container[str] = ()) -> Trial:
    if protocol == "time":
        times = [when for _, visits in log for _, when in visits] or [0]
        cut = int(np.quantile(times, 1 - _FUTURE_SHARE, method="lower"))
        known = [sum(when <= cut for _, when in visits) for _, visits in log]
    else:
        known = [max(0, len(visits) - (1 if protocol == "last" else 2)) for _, visits in log]
    training, tests = [], []
    for (user, visits), count in zip(log, known, strict=True):
        history = [item for item, _ in visits]
        training.append((user, history[:count]))
        if len(history) > max(count, 1) and history[-1] not in barred:
            tests.append((draw(user), history))
    if not tests:
        raise TooLittleData("no user has a click to hide and an earlier one")
    return Trial(training, [history for _, history in sorted(tests)[-_TEST_USERS:]])


def evaluate(
    items: list[Item], log: Log, protocol: Protocol, run: Run, paper: bool, ablation: bool
) -> Iterator[Figures]:
    withdrawn = {item.item_id: item.withdrawn for item in items}
    log = [(user, [visit for visit in visits if visit[0] in withdrawn]) for user, visits in log]
    log = [(u, visits[: last_discovery([item for item, _ in visits]) + 1]) for u, visits in log]
    split = trial(log, protocol, barred={key for key, gone in withdrawn.items() if gone})
    data = Model.split(items, split.training)
    catalogue, before = data.catalogue, [history[:-1] for history in split.tests]
    histories = [history for _, history in split.training]

    def figures(method: str, lists: list[list[str]]) -> Figures:
        found = ranks(lists, split.tests)
        recall = [round(float(np.mean(found <= n)), 5) for n in range(1, LONGEST + 1)]
        mrr = [round(float(np.mean((found <= n) / found)), 5) for n in range(1, LONGEST + 1)]
        listed = {item for each in lists for item in each[:LIST_LENGTH]}
        return Figures(
            protocol,
            method,
            users=len(found),
            recall=recall[LIST_LENGTH - 1],
            ndcg=round(float(gain(found).mean()), 5),
            mrr=mrr[LIST_LENGTH - 1],
            coverage=round(len(listed) / max(1, int(catalogue.offered.sum())), 5),
            recall_curve=recall,
            mrr_curve=mrr,
        )

    def lists(model: Ranker[Any]) -> list[list[str]]:
        ranked = model.recommend(catalogue, before, before, LONGEST)
        return [[item.item_id for item in each] for each in ranked]

    popular = Popular(Counter(item for each in histories for item in set(each)), catalogue)
    yield figures(
        "popularity",
        [[i.item_id for i in popular.recommend(set(each), LONGEST)] for each in before],
    )
    yield figures("item-CF", item_cf(catalogue, histories, before))
    model, examples = Model.train_with_examples(data, run)
    yield figures("default", lists(model))
    for method, without in _ABLATIONS.items() if ablation else ():
        model.learn_fusion(examples, run, without)
        yield figures(method, lists(model))
    if paper:
        yield figures("paper", lists(Model.train(data, "paper", run)))


def item_cf(
    catalogue: Catalogue, training: Sequence[History], histories: Sequence[History]
) -> list[list[str]]:
    """By the sum of cosines, over who viewed what, with the items of the history."""

    def matrix(source: Sequence[History]) -> csr_array:
        rows = [sorted(set(catalogue.known(history))) for history in source]
        columns = np.fromiter(chain.from_iterable(rows), np.int64)
        ends = np.cumsum([0, *map(len, rows)])
        shape = len(rows), len(catalogue.items)
        return csr_array((np.ones(len(columns), np.float32), columns, ends), shape)

    views = matrix(training)
    views.data /= np.sqrt(views.sum(0))[views.indices]
    viewers, step, lists = views.T.tocsr(), users_at_once(len(catalogue.items)), []
    for start in range(0, len(histories), step):
        seen = matrix(histories[start : start + step])
        scores = (seen @ viewers @ views).toarray()
        scores[(seen.toarray() > 0) | ~catalogue.offered] = -1
        rows = np.argpartition(-scores, min(LONGEST, scores.shape[1] - 1))[:, :LONGEST]
        scores = np.take_along_axis(scores, rows, 1)
        for best in catalogue.best(rows * (scores >= 0), scores, LONGEST)[0].tolist():
            lists.append([catalogue.items[row].item_id for row in best if row])
    return lists
