"""Deleting clicks and dead letters that are older than the operator wants to keep."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

from store import clicks, dead_letters, outbox
from store.database import Connection, transact
from store.schema import incarnation
from streams.handlers.clicks import prune_clicks

_ROUND_SECONDS = 3_600
_USERS_AT_ONCE = 1_000


class Pruner:
    def __init__(self, days: float) -> None:
        self._age = timedelta(days=days)
        self._user_ids: list[str] = []
        self._next_round = time.monotonic()

    def step(self, connection: Connection) -> int:
        """Do a part of this hour's round, and say for how many users."""
        horizon = datetime.now(UTC) - self._age
        if not self._user_ids and time.monotonic() >= self._next_round:
            aged = dead_letters.ids_before(connection, horizon)
            transact(connection, partial(dead_letters.close, connection, aged))
            self._user_ids = clicks.users_before(connection, horizon)
            self._next_round = time.monotonic() + _ROUND_SECONDS
        if part := self._user_ids[-_USERS_AT_ONCE:]:
            transact(connection, partial(_prune, connection, part, horizon))
            del self._user_ids[-_USERS_AT_ONCE:]
        return len(part)


def _prune(connection: Connection, user_ids: list[str], horizon: datetime) -> None:
    incarnation(connection)  # no restore meanwhile
    outbox.advance_versions(connection)
    prune_clicks(connection, user_ids, horizon)
