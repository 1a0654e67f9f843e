"""A process's metrics over HTTP, and the file by which Prometheus finds a port that was chosen."""

import fcntl
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import metadata
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from prometheus_client import REGISTRY, Gauge, disable_created_metrics, start_http_server

from agristream.api.access import address
from agristream.monitoring.sources import Sources
from agristream.settings import Settings
from agristream.terminal import say
from schemas.errors import ServiceError

_ROLES = Gauge("agristream_role_info", "The roles of this process.", ["role", "release"])

log = logging.getLogger(__name__)


@contextmanager
def serving(settings: Settings, roles: Sequence[str], port: int | None) -> Iterator[None]:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    for role in roles:
        _ROLES.labels(role, metadata.version("agristream")).set(1)
    with ExitStack() as stack:
        REGISTRY.register(sources := Sources(settings, roles))
        stack.callback(REGISTRY.unregister, sources)
        try:
            server, _ = start_http_server(port or 0, settings.metrics_host)
        except (OSError, UnicodeError) as error:
            raise ServiceError(
                f"cannot serve metrics on {settings.metrics_host}, port {port or 'any'}: {error}. "
                "Check AGRISTREAM_METRICS_HOST, and give each process its own "
                "AGRISTREAM_METRICS_PORT or none"
            ) from None
        stack.callback(server.server_close)
        stack.callback(server.shutdown)
        url = address(settings.metrics_host, server.server_port)
        if port is None:
            try:
                stack.enter_context(_listed(settings.home, "+".join(roles), urlsplit(url).netloc))
            except OSError as error:
                log.warning("Prometheus cannot find this process by its home: %s", error)
        say(f"Metrics are at {url}/metrics")
        yield


@contextmanager
def _listed(home: Path, name: str, target: str) -> Iterator[None]:
    """Under the first number that no process holds, so one that was killed is soon succeeded."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := home / "metrics").mkdir(exist_ok=True)
    for instance in (f"{name}-{number}" for number in count(1)):
        with (folder / f"{instance}.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            entry = [{"targets": [target], "labels": {"instance": instance}}]
            (draft := folder / f"{instance}.draft").write_bytes(msgspec.json.encode(entry))
            listing = draft.replace(folder / f"{instance}.json")
            try:
                yield
            finally:
                listing.unlink(missing_ok=True)
            return
