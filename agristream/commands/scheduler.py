"""The scheduler, as a role of its own or beside others."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import typer

from agristream.commands.roles import check_device, patiently
from agristream.monitoring import monitored
from agristream.services import database_url
from agristream.settings import Settings, read_settings
from agristream.terminal import say
from models import NAMES
from store.database import connect
from streams import WORKER_THREAD
from streams.scheduler.loop import Scheduler
from streams.scheduler.triggers import Plan


def _scheduler(settings: Settings, url: str, names: Sequence[str]) -> Scheduler:
    check_device(settings)
    plans = [Plan(name, settings.schedule_of(name), settings.retrain_growth) for name in names]
    for plan in (plan for plan in plans if plan.cron == "off"):
        say(f"{plan.name} is left alone: its schedule is off")
    wanted = [plan for plan in plans if plan.cron != "off"]
    return Scheduler(url, wanted, settings.device, settings.encoder)


@contextmanager
def scheduling(settings: Settings, url: str, names: Sequence[str] = NAMES) -> Iterator[None]:
    """On a thread. Leaving ends the training in hand."""
    scheduler = _scheduler(settings, url, names)
    thread = threading.Thread(target=scheduler.run, name=WORKER_THREAD, daemon=True)
    thread.start()
    say("The scheduler has started")
    try:
        yield
    finally:
        scheduler.stopping.set()
        thread.join(3)


def run(names: Sequence[str], once: bool) -> None:
    settings = read_settings()
    if once:
        with database_url(settings) as url, connect(url) as connection:
            if not _scheduler(settings, url, names).once(connection, say):
                raise typer.Exit(1)
        return
    with suppress(KeyboardInterrupt), monitored(settings, "scheduler"), ExitStack() as stack:
        url = patiently(lambda: stack.enter_context(database_url(settings)))
        stack.enter_context(scheduling(settings, url, names))
        threading.Event().wait()
