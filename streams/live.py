"""The live version of a model, loaded when it is first needed and again when it changes."""

from typing import Generic, TypeVar, cast

from schemas.errors import ModelError
from store import registry
from store.database import Connection

M = TypeVar("M")


class Live(Generic[M]):
    def __init__(self, name: str, device: str) -> None:
        self._name, self._device = name, device
        self._loaded: tuple[str, M] | None = None

    def get(self, connection: Connection) -> tuple[str, M] | None:
        """The version and the model, or None while there is none."""
        version = registry.live_version(connection, self._name)
        if version is None:
            return None
        if (loaded := self._loaded) is None or loaded[0] != version:
            loaded = self._loaded = version, cast(M, load(connection, version, self._device))
        return loaded


def load(connection: Connection, version: str, device: str) -> object:
    name, spec, weights = registry.artifact(connection, version)
    # PyTorch takes seconds to import, and a system with no models never needs it.
    from models.base import Artifact, model_class
    from models.training import choose_device

    chosen = choose_device(device)
    try:
        return model_class(name).load(Artifact(spec, weights), chosen)
    except Exception as error:  # whatever it is, it must not be blamed on an event
        raise ModelError(f"the {name} model {version} cannot be loaded: {error}") from error
