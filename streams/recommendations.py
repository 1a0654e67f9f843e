"""Lists of items: the stored one of each user, and any other on request."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from models.recommender import fallback
from models.recommender.catalogue import Catalogue
from schemas.errors import RequestError
from schemas.events import fingerprint
from schemas.requests import MAX_K, Filters, ListRequest
from schemas.results import Page, Recommendation, RecommendedItem
from store import clicks, records, results
from store.clicks import User
from store.database import Connection
from streams import metrics, paging, sequences
from streams.live import Live

if TYPE_CHECKING:
    from models.recommender.ranking import Ranker

_TRENDING_SHARE = 0.05  # of the time may go into counting trending items again


class Recommender:
    def __init__(self, device: str) -> None:
        self._live: Live[Ranker[Any]] = Live("recommender", device)
        self._catalogue = Catalogue()
        self._revision = 0
        self._trending: fallback.Popular | None = None
        self._trending_until = 0.0

    def refresh(self, connection: Connection, user_ids: Sequence[str], force: bool = False) -> None:
        """The caller holds the lock `recommendations`, shared."""
        lives = self._live.for_users(connection, user_ids)
        catalogue = self._follow_catalogue(connection)
        stored = {} if force else results.list_sources(connection, user_ids)
        bases, due = {}, defaultdict[tuple[str, "Ranker[Any]"] | None, list[User]](list)
        for user in clicks.users(connection, user_ids).values():
            live = lives[user.user_id] if catalogue.known(user.item_ids) else None
            bases[user.user_id] = basis = [user.revision, self._revision]
            if stored.get(user.user_id) != (basis, live[0] if live else fallback.VERSION):
                due[live].append(user)
        seen = self._seen(connection, [user for users in due.values() for user in users])

        lists = {}
        for live, known in due.items():
            if live:
                histories, barred = [u.item_ids for u in known], [seen[u.user_id] for u in known]
                with metrics.INFERENCE["recommender"].time():
                    ranked = live[1].recommend(catalogue, histories, barred)
                for user, items in zip(known, ranked, strict=True):
                    lists[user.user_id] = Recommendation(*list_fields(user.user_id, live[0], items))
        if others := due.get(None):
            trending = self._trending_items(connection)
            for user in others:
                items = trending.recommend(seen[user.user_id])
                lists[user.user_id] = Recommendation(
                    *list_fields(user.user_id, fallback.VERSION, items)
                )

        remaining = clicks.keep_users(connection, lists)  # one may have been erased meanwhile
        results.save(connection, "recommendations", {key: lists[key] for key in remaining}, bases)

    def answer(self, connection: Connection, request: ListRequest) -> Page:
        """From what is stored at this moment. It stores nothing."""
        shown = paging.shown(request.page)
        k = min(request.k, MAX_K - len(shown))
        if k < 1 or request.k > MAX_K:
            raise RequestError(f"`k` must be from 1 to {MAX_K:,}, which is all that a list holds")
        catalogue = self._follow_catalogue(connection)
        users = (
            list(clicks.users(connection, [request.user_id]).values()) if request.user_id else []
        )
        history = [*(users[0].item_ids if users else []), *request.viewed][-sequences.LENGTH :]
        barred = {*request.exclude, *shown}
        if not request.include_seen:
            barred = barred.union(request.viewed, *self._seen(connection, users).values())
        allowed = None if request.filters == Filters() else catalogue.allowed(request.filters)

        if request.similar_to is not None:
            if request.similar_to not in catalogue.rows:
                raise RequestError(f"the catalogue has no item {request.similar_to!r}")
            version = fallback.SIMILAR_VERSION
            items = fallback.similar(catalogue, request.similar_to, barred, k + 1, allowed)
        elif catalogue.known(history) and (live := self._live_for(connection, request.user_id)):
            version = live[0]
            with metrics.INFERENCE["recommender"].time():
                (items,) = live[1].recommend(catalogue, [history], [barred], k + 1, allowed)
        else:
            version = fallback.VERSION
            items = self._trending_items(connection).recommend(barred, k + 1, allowed)
        shown += [item.item_id for item in items[:k]]
        more = len(items) > k and len(shown) < MAX_K
        return Page(
            *list_fields(request.user_id, version, items[:k]), paging.token(shown) if more else None
        )

    def prepare(self, connection: Connection, name: str, version: str | None) -> None:
        self._live.prepare(connection, name, version)

    def _live_for(
        self, connection: Connection, user_id: str | None
    ) -> tuple[str, Ranker[Any]] | None:
        if user_id is None:
            return self._live.get(connection)
        return self._live.for_users(connection, [user_id])[user_id]

    def _follow_catalogue(self, connection: Connection) -> Catalogue:
        if changed := records.items.since(connection, self._revision):
            self._catalogue.update(stored.event for stored in changed)
            self._revision = max(stored.revision for stored in changed)
            self._trending = None
        return self._catalogue

    def _seen(self, connection: Connection, users: list[User]) -> dict[str, set[str]]:
        """Only a full sequence can have lost its oldest items."""
        full = [user.user_id for user in users if len(user.item_ids) == sequences.LENGTH]
        seen = {user.user_id: set(user.item_ids) for user in users}
        return seen | (clicks.seen_items(connection, full) if full else {})

    def _trending_items(self, connection: Connection) -> fallback.Popular:
        if self._trending is None or time.monotonic() > self._trending_until:
            start = time.monotonic()
            self._trending = fallback.Popular(clicks.interest(connection), self._catalogue)
            self._trending_until = start + (time.monotonic() - start) / _TRENDING_SHARE
        return self._trending


def list_fields(
    user_id: str | None, version: str, items: list[RecommendedItem]
) -> tuple[str | None, str, str, list[RecommendedItem]]:
    """The id begins with the version, so a click that carries it says which model it answers."""
    content = fingerprint(user_id, sorted(item.item_id for item in items))
    return user_id, version, f"{version}:{content[:16]}", items
