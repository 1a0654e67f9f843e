"""Users' lists, from their stored sequences."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from models.recommender import fallback
from schemas.events import Item
from schemas.results import Recommendation
from store import clicks, records, results
from store.clicks import User
from store.database import Connection
from streams import sequences
from streams.live import Live

if TYPE_CHECKING:
    from models.recommender.model import Model

_POPULARITY_SHARE = 0.05  # of the time may go into counting popular items again


class Recommender:
    def __init__(self, device: str) -> None:
        self._live: Live[Model] = Live("recommender", device)
        self._catalogue: dict[str, Item] = {}
        self._revision = 0
        self._informed: str | None = None  # the model version that has been told the catalogue
        self._popular: fallback.Popular | None = None
        self._popular_until = 0.0

    def refresh(self, connection: Connection, user_ids: Sequence[str], force: bool = False) -> None:
        """The caller holds the lock `recommendations`, shared."""
        live = self._live.get(connection)
        self._follow_catalogue(connection, live)
        stored = {} if force else results.list_sources(connection, user_ids)
        bases, known, others = {}, list[User](), list[User]()
        for user in clicks.users(connection, user_ids).values():
            version = live[0] if live and live[1].knows(user.item_ids) else fallback.VERSION
            bases[user.user_id] = [user.revision, self._revision]
            if stored.get(user.user_id) != (bases[user.user_id], version):
                (others if version == fallback.VERSION else known).append(user)
        seen = self._seen(connection, known + others)

        lists = {}
        if live:
            ranked = live[1].recommend(
                [u.item_ids for u in known], [seen[u.user_id] for u in known]
            )
            for user, items in zip(known, ranked, strict=True):
                lists[user.user_id] = Recommendation(user.user_id, live[0], items)
        if others:
            popular = self._popular_items(connection)
            for user in others:
                items = popular.recommend(seen[user.user_id])
                lists[user.user_id] = Recommendation(user.user_id, fallback.VERSION, items)

        remaining = clicks.keep_users(connection, lists)  # one may have been erased meanwhile
        results.save(connection, "recommendations", {key: lists[key] for key in remaining}, bases)

    def _follow_catalogue(self, connection: Connection, live: "tuple[str, Model] | None") -> None:
        if changed := records.items.since(connection, self._revision):
            self._catalogue |= {stored.event.key: stored.event for stored in changed}
            self._revision = max(stored.revision for stored in changed)
            self._popular = self._informed = None
        if live and live[0] != self._informed:
            live[1].update(self._catalogue.values())
            self._informed = live[0]

    def _seen(self, connection: Connection, users: list[User]) -> dict[str, set[str]]:
        """Only a full sequence can have lost its oldest items."""
        full = [user.user_id for user in users if len(user.item_ids) == sequences.LENGTH]
        seen = {user.user_id: set(user.item_ids) for user in users}
        return seen | (clicks.seen_items(connection, full) if full else {})

    def _popular_items(self, connection: Connection) -> fallback.Popular:
        if self._popular is None or time.monotonic() > self._popular_until:
            start = time.monotonic()
            counts = clicks.users_per_item(connection)
            self._popular = fallback.Popular(counts, self._catalogue.values())
            self._popular_until = start + (time.monotonic() - start) / _POPULARITY_SHARE
        return self._popular
