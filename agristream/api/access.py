"""The API's port and keys: those of the settings, or else the home's own."""

import os
import re
import secrets
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import get_args
from urllib.parse import quote

from agristream.local.server import Server
from agristream.settings import Settings
from schemas.bodies import Role
from schemas.errors import AgristreamError

ROLES: tuple[Role, ...] = get_args(Role)

_SHORTEST = 24


def keys(settings: Settings) -> dict[Role, str]:
    found: dict[Role, str] = {}
    for role in ROLES:
        source, key = f"AGRISTREAM_{role.upper()}_KEY", getattr(settings, f"{role}_key")
        if key is None:
            path = _folder(settings) / f"{role}-key"
            source, key = str(path), _generated(path)
        if not re.fullmatch(rf"[!-~]{{{_SHORTEST},}}", key):
            raise AgristreamError(
                f"{source} needs {_SHORTEST} or more ASCII characters and no space, "
                "as from `openssl rand -hex 24`"
            )
        if key in found.values():
            raise AgristreamError(f"{source} is the same as another key: each must have its own")
        found[role] = key
    return found


def port(settings: Settings, *, free: bool) -> int:
    """With `free`, the home moves to another port if something else has taken its own."""
    if settings.api_port:
        return settings.api_port
    server = Server(_folder(settings), signal.SIGTERM)
    return (not free and server.port()) or server.choose_port()


def address(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def console_link(address: str, key: str) -> str:
    """A browser sends no fragment, so the key reaches no proxy's log."""
    return f"{address}/#key={quote(key, safe='')}"


def _folder(settings: Settings) -> Path:
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := settings.home / "api").mkdir(mode=0o700, exist_ok=True)
    return folder


def _generated(path: Path) -> str:
    """A link is made whole or not at all, so processes that start together read the same key."""
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:  # mode 0600
            draft.write(secrets.token_hex(24).encode())
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(draft.name)
    return path.read_text(errors="replace").strip()
