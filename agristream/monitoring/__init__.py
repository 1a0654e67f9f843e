"""Metrics and logs of the roles that run until they are stopped."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from agristream.settings import Settings
from agristream.terminal import messages

Role = Literal["worker", "api", "scheduler"]


@contextmanager
def monitored(settings: Settings, *roles: Role) -> Iterator[None]:
    """Once in a process, and before it waits for the services, so that the wait can be seen."""
    from agristream.monitoring import endpoint, logs

    if (settings.log_format or ("text" if messages.is_terminal else "json")) == "json":
        logs.as_json(roles)
    if settings.metrics_port == "off":
        yield
        return
    with endpoint.serving(settings, roles, settings.metrics_port):
        yield
