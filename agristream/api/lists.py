"""Lists at the rate of a portal's page views.

A list that a worker has stored is used if nothing has changed since. Others are computed together,
since a pass of the model costs little more for twenty users than for one.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from agristream.api.catalogue import ServedCatalogue
from models.recommender.catalogue import Catalogue
from models.recommender.fallback import LIST_LENGTH
from schemas.errors import RequestError
from schemas.requests import MAX_K, ListRequest
from schemas.results import Page, RecommendedItem
from store import browsing, clicks
from store.database import Connection
from streams import metrics, paging, sequences
from streams.recommendations import Recommender, list_fields

if TYPE_CHECKING:
    from models.recommender.ranking import Ranker


def stored(asked: ListRequest, connection: Connection) -> Page | None:
    """For a request that `may_be_stored`."""
    if found := browsing.current_list(connection, asked.user_id or ""):
        more = len(found.items) >= min(asked.k + 1, LIST_LENGTH)
        return _first_page(asked, found.model_version, found.items, more)
    return None


def may_be_stored(asked: ListRequest) -> bool:
    plain = asked == ListRequest(user_id=asked.user_id, k=asked.k)
    return plain and asked.user_id is not None and asked.k <= LIST_LENGTH


def _first_page(asked: ListRequest, version: str, items: list[RecommendedItem], more: bool) -> Page:
    items = items[: asked.k]
    token = paging.token([item.item_id for item in items]) if more and asked.k < MAX_K else None
    return Page(*list_fields(asked.user_id, version, items), token)


class Lists(Recommender):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._catalogue: ServedCatalogue = ServedCatalogue()
        self._answering = threading.Lock()  # against the standby's thread
        self._used: WeakSet[Ranker[Any]] = WeakSet()

    def answer_all(
        self, connection: Connection, requests: Sequence[ListRequest]
    ) -> list[Page | RequestError]:
        def alone(asked: ListRequest) -> Page | RequestError:
            try:
                return self.answer(connection, asked)
            except RequestError as error:
                return error

        with self._answering:
            different = dict.fromkeys(requests)
            first_pages = [a for a in different if a.page is None and a.similar_to is None]
            ranked = self._rank(connection, [a for a in first_pages if a.user_id or a.viewed])
            found = {asked: ranked.get(asked) or alone(asked) for asked in different}
        return [found[asked] for asked in requests]

    def _rank(self, connection: Connection, requests: list[ListRequest]) -> dict[ListRequest, Page]:
        """What `answer` would give, for those of the requests that a model answers."""
        if not requests:
            return {}
        catalogue = self._follow_catalogue(connection)
        user_ids = {asked.user_id for asked in requests if asked.user_id}
        users = clicks.users(connection, user_ids) if user_ids else {}
        seen = self._seen(connection, list(users.values()))
        lives = self._live.for_users(connection, user_ids) if user_ids else {}
        guests = None if all(asked.user_id for asked in requests) else self._live.get(connection)
        groups = defaultdict(list)
        for asked in requests:
            user_id = asked.user_id or ""
            history = [*(users[user_id].item_ids if user_id in users else []), *asked.viewed]
            history = history[-sequences.LENGTH :]
            viewed = () if asked.include_seen else (*asked.viewed, *seen.get(user_id, ()))
            if (live := lives.get(user_id, guests)) and catalogue.known(history):
                groups[live, asked.filters, asked.k].append(
                    (asked, history, asked.exclude.union(viewed))
                )

        pages = {}
        for ((version, model), filters, k), group in groups.items():
            askers, histories, barred = zip(*group, strict=True)
            self._used.add(model)
            allowed = catalogue.allowed(filters)
            with metrics.INFERENCE["recommender"].time():
                ranked = model.recommend(catalogue, histories, barred, k + 1, allowed)
            for asked, items in zip(askers, ranked, strict=True):
                pages[asked] = _first_page(asked, version, items, len(items) > k)
        return pages

    def _follow_catalogue(self, connection: Connection) -> Catalogue:
        catalogue = super()._follow_catalogue(connection)
        if self._catalogue.overdue:
            catalogue.update(())
            self._trending = None
        return catalogue

    def warm_up(self, connection: Connection) -> None:
        with self._answering:
            first = list(self._follow_catalogue(connection).rows)[:1]
        self.answer_all(connection, [ListRequest(viewed=(*first, "")), ListRequest()])

    def prepare(self, connection: Connection, name: str, version: str | None) -> None:
        """A model's first list has it read the whole catalogue, so it makes one now, on a copy."""
        model = self._live.prepare(connection, name, version)
        if model is None or model in self._used:
            return
        with self._answering:
            live = self._follow_catalogue(connection)
            _shared = live.content
            twin = copy(live)
            twin.items, twin.rows = list(live.items), dict(live.rows)
        if twin.rows:
            model.recommend(twin, [[twin.items[1].item_id]], [()])
            self._used.add(model)
