"""The commands that run until they are stopped."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import inf
from typing import TYPE_CHECKING, NoReturn, TypeVar

from agristream.services import Services, broker, database_url, services
from agristream.settings import Settings, read_settings
from agristream.terminal import say
from schemas.errors import Unreachable

if TYPE_CHECKING:
    from streams.broker import Broker
    from streams.worker import Worker

T = TypeVar("T")


def check_device(settings: Settings) -> None:
    """Fail now, and not when the first model arrives."""
    if settings.device == "cuda":
        from models.training import choose_device

        choose_device(settings.device)


@contextmanager
def worker(settings: Settings, kafka: "Broker", url: str) -> Iterator["Worker"]:
    from streams.worker import Worker

    check_device(settings)
    if settings.kafka_retention_days:
        kafka.retain(settings.kafka_retention_days)
    days = None if settings.retention_days == inf else settings.retention_days
    with Worker(kafka, url, settings.device, days) as running:
        say("The worker has started")
        yield running


def supervise(running: Services, worker: "Worker | None" = None) -> NoReturn:
    while True:
        (worker.watch if worker else time.sleep)(1)
        running.revive()


def run_services() -> None:
    with suppress(KeyboardInterrupt), services(read_settings()) as running:
        supervise(running)


def run_worker() -> None:
    settings = read_settings()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        url = patiently(lambda: stack.enter_context(database_url(settings)))
        kafka = patiently(lambda: broker(settings))
        stack.enter_context(worker(settings, kafka, url)).watch()


def patiently(reach: Callable[[], T]) -> T:
    """A worker that starts during an outage waits, as it would have had it been running."""
    said = None
    while True:
        try:
            return reach()
        except Unreachable as error:
            if said != (said := str(error)):
                say(f"Waiting: {error}")
            time.sleep(1)


def up() -> None:
    settings = read_settings()
    with (
        suppress(KeyboardInterrupt),
        services(settings) as running,
        worker(settings, running.broker, running.database_url) as working,
    ):
        supervise(running, working)
