"""The commands that run until they are stopped."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from agristream.services import Services, broker, database_url, services
from agristream.settings import Settings, read_settings
from agristream.terminal import say

if TYPE_CHECKING:
    from streams.broker import Broker
    from streams.worker import Worker


@contextmanager
def worker(settings: Settings, kafka: "Broker", url: str) -> Iterator["Worker"]:
    from streams.worker import Worker

    if settings.device == "cuda":
        from models.training import choose_device

        choose_device(settings.device)  # fail now, and not when the first model arrives
    with Worker(kafka, url, settings.device) as running:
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
    with (
        suppress(KeyboardInterrupt),
        database_url(settings) as url,
        worker(settings, broker(settings), url) as working,
    ):
        working.watch()


def up() -> None:
    settings = read_settings()
    with (
        suppress(KeyboardInterrupt),
        services(settings) as running,
        worker(settings, running.broker, running.database_url) as working,
    ):
        supervise(running, working)
