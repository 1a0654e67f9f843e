"""The most clicked items: the answer where no model knows any of a user's items."""

from collections.abc import Container, Iterable, Mapping
from itertools import islice

from schemas.events import Item
from schemas.results import RecommendedItem

VERSION = "fallback-popular"
LIST_LENGTH = 10


class Popular:
    def __init__(self, users_per_item: Mapping[str, int], catalogue: Iterable[Item]) -> None:
        counts = dict(users_per_item)
        for item in catalogue:
            counts.setdefault(item.item_id, 0)
            if item.withdrawn:
                del counts[item.item_id]
        most = max(counts.values(), default=0) or 1
        self._ranked = [
            RecommendedItem(
                item_id,
                round(count / most, 4),
                "popular; not personalised" if count else "in the catalogue; not personalised",
            )
            for item_id, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        ]

    def recommend(self, seen: Container[str]) -> list[RecommendedItem]:
        unseen = (item for item in self._ranked if item.item_id not in seen)
        return list(islice(unseen, LIST_LENGTH))
