"""The commands that run until they are stopped."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import inf
from typing import TYPE_CHECKING, NoReturn

import msgspec

from agristream.api import access
from agristream.monitoring import monitored
from agristream.services import Services, broker, database_url, services
from agristream.settings import Settings, read_settings
from agristream.terminal import say, write_lines
from schemas.errors import Unreachable

if TYPE_CHECKING:
    from agristream.api.server import Api
    from streams.broker import Broker
    from streams.worker import Worker


def check_device(settings: Settings) -> None:
    """Fail now, and not when the first model arrives."""
    if settings.device == "cuda":
        from models.training import choose_device

        choose_device(settings.device)


@contextmanager
def worker(settings: Settings, kafka: Broker, url: str) -> Iterator[Worker]:
    from streams.worker import Worker

    check_device(settings)
    if settings.kafka_retention_days:
        kafka.retain(settings.kafka_retention_days)
    days = None if settings.retention_days == inf else settings.retention_days
    with Worker(kafka, url, settings.device, days) as running:
        say("The worker has started")
        yield running


@contextmanager
def api(settings: Settings) -> Iterator[Api]:
    from agristream.api.server import Api

    check_device(settings)
    with Api(settings) as serving:
        say(f"The API is at {serving.address}/v1, and the console at {serving.address}/")
        say("`agristream keys` prints their keys")
        yield serving


def supervise(running: Services, *roles: Worker | Api) -> NoReturn:
    while True:
        time.sleep(1)
        for role in roles:
            role.watch(0)
        running.revive()


def run_services() -> None:
    with suppress(KeyboardInterrupt), services(read_settings()) as running:
        supervise(running)


def run_worker() -> None:
    settings = read_settings()
    with suppress(KeyboardInterrupt), monitored(settings, "worker"), ExitStack() as stack:
        url = patiently(lambda: stack.enter_context(database_url(settings)))
        kafka = patiently(lambda: broker(settings))
        stack.enter_context(worker(settings, kafka, url)).watch()


def serve() -> None:
    settings = read_settings()
    with (
        suppress(KeyboardInterrupt),
        monitored(settings, "api"),
        ExitStack() as stack,
        api(settings) as serving,
    ):
        patiently(lambda: stack.enter_context(database_url(settings)))
        serving.watch()


def show_keys(as_json: bool) -> None:
    settings = read_settings()
    address = access.address(settings.api_host, access.port(settings, free=False))
    shown = {"address": address} | {str(role): key for role, key in access.keys(settings).items()}
    shown["console"] = access.console_link(address, shown["admin"])
    lines = (f"{name:8}{value}".encode() for name, value in shown.items())
    write_lines([msgspec.json.encode(shown)] if as_json else lines)


def patiently[T](reach: Callable[[], T]) -> T:
    """A role that starts during an outage waits, as it would have had it been running."""
    said = None
    while True:
        try:
            return reach()
        except Unreachable as error:
            if said != (said := str(error)):
                say(f"Waiting: {error}")
            time.sleep(1)


def up() -> None:
    from agristream.commands.scheduler import scheduling  # which imports this module

    settings = read_settings()
    with (
        suppress(KeyboardInterrupt),
        monitored(settings, "worker", "api", "scheduler"),
        services(settings) as running,
        worker(settings, running.broker, running.database_url) as working,
        api(settings) as serving,
        scheduling(settings, running.database_url),
    ):
        supervise(running, working, serving)
