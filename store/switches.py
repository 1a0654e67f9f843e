"""Which version of each model serves, and which did before."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

import msgspec

from store import backlog
from store.database import IDS, Connection, as_json, column, lock
from store.results import Result

Cause = Literal["gate", "promote", "rollback", "pin", "unpin", "split"]

_RESULT_OF: dict[str, Result] = {
    "recommender": "recommendations",
    "questions": "matches",
    "crop": "scores",
    "height": "scores",
}


class Serving(msgspec.Struct, frozen=True):
    version: str | None = None  # None for the fallback
    pinned: bool = False  # no training replaces it
    trial: str | None = None  # the version that serves `share` of the users
    share: float = 0.0


class Switch(msgspec.Struct):
    at: datetime
    cause: Cause
    serving: Serving


def serving(connection: Connection, name: str) -> Serving:
    query = """SELECT version, pinned, trial, share FROM switches
               WHERE name = %s ORDER BY number DESC LIMIT 1"""
    return Serving(*connection.execute(query, [name]).fetchone() or ())


def history(connection: Connection, name: str) -> list[Switch]:
    query = """SELECT at, cause, version, pinned, trial, share FROM switches
               WHERE name = %s ORDER BY number"""
    rows = connection.execute(query, [name]).fetchall()
    return [Switch(at, cause, Serving(*rest)) for at, cause, *rest in rows]


def claim(connection: Connection, name: str) -> Serving:
    """What serves, which no one else can change until commit.

    Writers of results hold this lock while they use a model, so each of their results is either
    committed before `add` fills the backlog or comes from the new version.
    """
    lock(connection, _RESULT_OF[name])
    return serving(connection, name)


def add(connection: Connection, name: str, cause: Cause, new: Serving) -> None:
    """Switch, and have every result of that model computed again if it may differ."""
    with connection.transaction():
        if new == (old := claim(connection, name)):
            return
        connection.execute(
            """INSERT INTO switches (name, cause, version, pinned, trial, share)
               VALUES (%s, %s, %s, %s, %s, %s)""",
            [name, cause, *msgspec.structs.astuple(new)],
        )
        if new != msgspec.structs.replace(old, pinned=new.pinned):
            backlog.add_all(connection, _RESULT_OF[name])


def in_trial(connection: Connection, now: Serving, user_ids: Collection[str]) -> set[str]:
    if now.trial is None or not user_ids:
        return set()
    query = f"SELECT id FROM unnest({IDS}) AS id WHERE in_trial(id, %s, %s)"
    return set(column(connection, query, [as_json(list(user_ids)), now.trial, now.share]))
