"""The catalogue as requests need it: no filter and no stream of edits may keep it busy."""

import time
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from models.recommender.catalogue import Catalogue
from schemas.events import Item
from schemas.requests import Filters

_FILTERS_KEPT = 256  # each takes a pass over all items, and a portal repeats the same few
# After new metadata a model reads every item again, so a large catalogue gathers edits for about
# ten times as long as that takes.
_LARGE, _REST_SECONDS_PER_ITEM = 10_000, 0.00015


class ServedCatalogue(Catalogue):
    def __init__(self) -> None:
        self._held: dict[str, Item] = {}
        self._resting_until = 0.0
        super().__init__()

    @property
    def overdue(self) -> bool:
        """Then any `update` takes in what is held."""
        return bool(self._held) and time.monotonic() >= self._resting_until

    def update(self, items: Iterable[Item]) -> None:
        """A withdrawal counts at once."""
        self._held |= (changed := {item.item_id: item for item in items})
        if self.overdue:
            edition, large = self.edition, len(self.items) > _LARGE
            super().update(self._held.values())
            self._held = {}
            if large and edition is not self.edition:
                self._resting_until = time.monotonic() + len(self.items) * _REST_SECONDS_PER_ITEM
        else:
            known = [self.items[row] for row in self.known(changed)]
            super().update(replace(old, withdrawn=changed[old.key].withdrawn) for old in known)
        self._allowed = lru_cache(_FILTERS_KEPT)(super().allowed)

    def allowed(self, filters: Filters) -> NDArray[np.bool_]:
        return self._allowed(filters)
