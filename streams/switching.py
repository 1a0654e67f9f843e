"""Changing which version serves. Each function returns what serves afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from schemas.errors import ModelError, RequestError
from store import questions, registry, standby, switches
from store.database import Connection, transact
from store.switches import Serving
from streams.live import load
from streams.matches import comparer_for, starter

if TYPE_CHECKING:
    from models.questions.model import Model

_STANDBY_SECONDS = 600  # after which a process that is not ready loads the version at its next use


@contextmanager
def ready_for(
    connection: Connection, name: str, version: str | None, device: str
) -> Iterator[Serving]:
    """Have every process load a version; then, in a transaction, give what serves until now."""
    model = load(connection, version, device) if version else None  # or it would stop the workers
    if name == "questions":
        from streams.question_index import embed_all

        named = (version, cast("Model", model)) if version else starter(device)
        comparer = comparer_for(connection, *named)
        embed_all(connection, comparer)
    if problem := standby.announce(connection, name, version, _STANDBY_SECONDS):
        raise ModelError(f"nothing is changed, because a running worker or API says: {problem}")
    with connection.transaction():
        now = switches.claim(connection, name)
        if version:
            registry.find(connection, version)  # it may have been dropped meanwhile
        yield now
    if name == "questions" and registry.live_version(connection, name) == version:
        transact(connection, partial(questions.drop_vectors, connection, but_of=comparer.space))


def promote(connection: Connection, version: str, device: str = "cpu") -> Serving:
    """Going back to a version that has been live is a rollback by another name, and pins it."""
    name = registry.find(connection, version).name
    with ready_for(connection, name, version, device) as now:
        earlier = {each.serving.version for each in switches.history(connection, name)}
        new = Serving(version, now.pinned or version in earlier - {now.version})
        switches.add(connection, name, "promote", new)
    return new


def roll_back(connection: Connection, name: str, device: str = "cpu") -> Serving:
    """To what served before the live version, pinned. Each further call goes further back."""
    path = _path(connection, name)
    if len(path) < 2:
        raise RequestError(f"no {name} model is live, so there is nothing to roll back")
    with ready_for(connection, name, path[-2], device) as now:
        if now.version != path[-1]:
            raise RequestError(f"the live {name} model was changed meanwhile: look, and try again")
        switches.add(connection, name, "rollback", new := Serving(path[-2], pinned=True))
    return new


def _path(connection: Connection, name: str) -> list[str | None]:
    """From the fallback to the live version, without what was rolled back or dropped."""
    path: list[str | None] = [None]
    for switch in switches.history(connection, name):
        if (version := switch.serving.version) in path and switch.cause == "rollback":
            del path[path.index(version) + 1 :]
        elif version != path[-1]:
            path = [*(each for each in path if each != version), version]
    stored = {None, *(each.version for each in registry.versions(connection))}
    return [version for version in path if version in stored]


def pin(connection: Connection, name: str, pinned: bool = True) -> Serving:
    with connection.transaction():
        new = replace(switches.claim(connection, name), pinned=pinned)
        switches.add(connection, name, "pin" if pinned else "unpin", new)
    return new


def unpin(connection: Connection, name: str) -> Serving:
    return pin(connection, name, pinned=False)


def split(connection: Connection, version: str, share: float, device: str = "cpu") -> Serving:
    """Serve a share of the users from this recommender, and the others from the live one."""
    if not 0 < share < 1:
        raise RequestError("the share must be above 0 and below 1, such as 0.5")
    if (name := registry.find(connection, version).name) != "recommender":
        raise RequestError(f"an A/B split is between recommenders, and {version} is none")
    with ready_for(connection, name, version, device) as now:
        if now.version in (None, version):
            raise RequestError(f"an A/B split needs a live recommender other than {version}")
        switches.add(connection, name, "split", new := replace(now, trial=version, share=share))
    return new


def stop_split(connection: Connection) -> Serving:
    with connection.transaction():
        if not (now := switches.claim(connection, "recommender")).trial:
            raise RequestError("no A/B split is running")
        switches.add(connection, "recommender", "split", new := Serving(now.version, now.pinned))
    return new


def drop(connection: Connection, version: str) -> None:
    name = registry.find(connection, version).name
    with connection.transaction():
        if version in ((now := switches.claim(connection, name)).version, now.trial):
            raise RequestError(
                f"{version} is serving: promote another version, or roll back, first"
            )
        registry.delete(connection, version)
