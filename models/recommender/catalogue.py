"""The items, each in a row of its own, and which of them a request allows."""

from collections.abc import Iterable
from datetime import date
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from schemas.events import Item
from schemas.requests import Filters

if TYPE_CHECKING:
    from models.recommender.content import Content

NOTHING = Item(item_id="(nothing)", title="", withdrawn=True)


_metadata = attrgetter("title", "description", "categories", "start_date", "end_date")


class Catalogue:
    """Row 0 stands for no item, so that it can pad."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.items = [NOTHING]
        self.rows: dict[str, int] = {}
        self.offered: NDArray[np.bool_] = np.zeros(1, dtype=bool)  # not withdrawn
        self.edition = object()  # another after every change of metadata
        self._content: Content | None = None
        self._id_order = np.zeros(0, dtype=np.intp)
        self.update(items)

    def update(self, items: Iterable[Item]) -> None:
        for item in items:
            row = self.rows.setdefault(item.item_id, len(self.items))
            before, self.items[row : row + 1] = self.items[row : row + 1], [item]
            if not before or _metadata(before[0]) != _metadata(item):
                self.edition = object()
        self.offered = np.array([not item.withdrawn for item in self.items])

    def known(self, item_ids: Iterable[str]) -> list[int]:
        rows = self.rows
        return [rows[item_id] for item_id in item_ids if item_id in rows]

    @property
    def content(self) -> "Content":
        """Made when it is first needed, which a system with no model may never do."""
        from models.recommender.content import Content

        if self._content is None or self._content.edition is not self.edition:
            self._content = Content(self.items, self.edition, self._content)
        return self._content

    def best(
        self, rows: NDArray[np.integer], scores: NDArray[np.float32], k: int
    ) -> tuple[NDArray[np.integer], NDArray[np.float32]]:
        """Each line's best `k`, with row 0 last. Equal items tie, so their ids settle the order."""
        if len(self._id_order) != len(self.items):
            by_id = sorted(range(len(self.items)), key=lambda row: self.items[row].item_id)
            self._id_order = np.argsort(by_id)
        keys = np.where(rows > 0, -scores.round(4), np.inf)
        order = np.lexsort((self._id_order[rows], keys))[:, :k]
        return np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)

    def allowed(self, filters: Filters) -> NDArray[np.bool_]:
        """By row."""
        allowed = self.offered.copy()
        if filters.categories:
            wanted = tuple(f"{path.casefold()}>" for path in filters.categories)
            allowed &= [
                any(f"{path.casefold()}>".startswith(wanted) for path in item.categories)
                for item in self.items
            ]
        if filters.start_date or filters.end_date:
            first, last = filters.start_date or date.min, filters.end_date or date.max
            allowed &= [
                bool(item.start_date or item.end_date)
                and (item.start_date or date.min) <= last
                and (item.end_date or date.max) >= first
                for item in self.items
            ]
        return allowed
