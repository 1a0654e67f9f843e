"""Lists that need no model: what is popular, and what is like a given item."""

from collections.abc import Collection, Container, Mapping
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from models.recommender.catalogue import Catalogue
from schemas.results import RecommendedItem

VERSION = "fallback-trending"
SIMILAR_VERSION = "metadata"
LIST_LENGTH = 10


class Popular:
    def __init__(self, interest: Mapping[str, float], catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        weights = dict.fromkeys(catalogue.rows, 0.0) | dict(interest)
        self._ranked = sorted(weights.items(), key=lambda pair: (-pair[1], pair[0]))
        self._most = max(weights.values(), default=0) or 1

    def recommend(
        self, barred: Container[str], k: int = LIST_LENGTH, allowed: NDArray[np.bool_] | None = None
    ) -> list[RecommendedItem]:
        """An item that is clicked but not in the catalogue is listed only if there is no filter."""
        rows, offered = (
            self._catalogue.rows,
            self._catalogue.offered if allowed is None else allowed,
        )
        listed = (
            RecommendedItem(
                item_id,
                round(weight / self._most, 4),
                "trending; not personalised" if weight else "in the catalogue; not personalised",
            )
            for item_id, weight in self._ranked
            if item_id not in barred
            and (offered[rows[item_id]] if item_id in rows else allowed is None)
        )
        return list(islice(listed, k))


def similar(
    catalogue: Catalogue,
    item_id: str,
    barred: Collection[str],
    k: int = LIST_LENGTH,
    allowed: NDArray[np.bool_] | None = None,
) -> list[RecommendedItem]:
    from models.recommender.reasons import explain  # with SciPy

    row = catalogue.rows[item_id]
    rows = np.arange(len(catalogue.items)) * (catalogue.offered if allowed is None else allowed)
    rows[[row, *catalogue.known(barred)]] = 0
    listed, scores = catalogue.best(rows[None], catalogue.content.similarity(row)[None], k)
    return explain(catalogue, np.array([[row]]), listed, scores, untied="the nearest that is left")[
        0
    ]
