"""The live version of a model, loaded when it is first needed and again when it changes."""

import threading
from collections.abc import Collection
from typing import cast

from schemas.errors import ModelError
from store import registry, switches
from store.database import Connection
from store.switches import Serving


class Live[M]:
    """A version comes together with its model, so no answer can mix two."""

    def __init__(self, name: str, device: str) -> None:
        self._name, self._device = name, device
        self._loaded: dict[str, M] = {}
        self._serving: Serving | None = None  # None until it is first used
        self._coming: str | None = None
        self._loading = threading.Lock()

    def get(self, connection: Connection) -> tuple[str, M] | None:
        """The version and the model, or None while there is none."""
        return self._with_model(connection, self._follow(connection).version)

    def for_users(
        self, connection: Connection, user_ids: Collection[str]
    ) -> dict[str, tuple[str, M] | None]:
        """The same, but for the users of an A/B split."""
        now = self._follow(connection)
        tried = switches.in_trial(connection, now, user_ids)
        live = self._with_model(connection, now.version)
        trial = self._with_model(connection, now.trial) if tried else None
        return {user_id: trial if user_id in tried else live for user_id in user_ids}

    def prepare(self, connection: Connection, name: str, version: str | None) -> M | None:
        """Load a version of this model before it serves, if this process uses the model."""
        if name != self._name or version is None or self._serving is None:
            return None
        if (model := self._loaded.get(version)) is None:
            model = cast(M, load(connection, version, self._device))  # others go on meanwhile
        with self._loading:
            self._coming = version
            self._keep(self._serving, {version: model})
        return model

    def _follow(self, connection: Connection) -> Serving:
        if (now := switches.serving(connection, self._name)) != self._serving:
            with self._loading:
                self._keep(now, {})
        return now

    def _keep(self, now: Serving, more: dict[str, M]) -> None:
        wanted = now.version, now.trial, self._coming
        self._serving = now
        self._loaded = {key: model for key, model in (self._loaded | more).items() if key in wanted}

    def _with_model(self, connection: Connection, version: str | None) -> tuple[str, M] | None:
        if version is None:
            return None
        if (model := self._loaded.get(version)) is None:
            with self._loading:
                if (model := self._loaded.get(version)) is None:
                    model = self._loaded[version] = cast(M, load(connection, version, self._device))
        return version, model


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
