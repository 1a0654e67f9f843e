"""Backups, recovery and pruning."""

from collections.abc import Sequence
from functools import partial
from math import inf
from pathlib import Path

from agristream.output import whole_file
from agristream.services import broker, database, database_url
from agristream.settings import read_settings
from agristream.terminal import progress, say
from schemas.errors import AgristreamError
from store import backups
from store.database import transact
from streams import recovery
from streams.retention import Pruner


def backup(path: Path, overwrite: bool) -> None:
    with (
        whole_file(path, overwrite) as file,
        database(read_settings()) as connection,
        progress("Bytes backed up") as bar,
    ):
        backups.write(connection, file, bar.advance)
    say(f"{path}: the database is backed up")


def restore(path: Path, overwrite: bool) -> None:
    with database_url(read_settings()) as url, progress("Bytes restored") as bar:
        recovery.restore(url, path, overwrite, bar.advance)
    say(f"{path} is restored. Workers will catch up from Kafka")


def rewind(topics: Sequence[str]) -> None:
    from streams import positions

    settings = read_settings()
    with database(settings) as connection:
        count = positions.rewind(connection, broker(settings), topics)
    say(f"Partitions that workers will now read from the start of what Kafka holds: {count}")


def republish() -> None:
    with database(read_settings()) as connection:
        count = transact(connection, partial(recovery.republish, connection))
    say(f"Workers will publish {count:,} results again")


def prune() -> None:
    settings = read_settings()
    if (days := settings.retention_days) == inf:
        raise AgristreamError("everything is kept: set AGRISTREAM_RETENTION_DAYS to prune")
    pruner = Pruner(days)
    with database(settings) as connection, progress("Users pruned") as bar:
        while count := pruner.step(connection):
            bar.advance(count)
    say(f"Clicks (of {bar.done:,} users) and dead letters older than {days:g} days are deleted")
