"""Whether the services are ready, and how much work waits."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from agristream.services import running_broker, running_database_url
from agristream.settings import Settings, read_settings
from agristream.terminal import plain, write_lines
from schemas.errors import ServiceError
from store import backlog, outbox, registry
from store.database import Busy, Connection, DatabaseError, connect, limit_waiting
from store.schema import schema_revision

if TYPE_CHECKING:
    from streams.broker import Broker

LOCKED = "the database is locked, as during a restore or a migration"


class Status(msgspec.Struct):
    ready: bool = False
    lag: int = 0  # events in Kafka that are not applied; 0 also where that cannot be told
    backlog: int = 0  # results that are due to be computed
    outbox: int = 0  # results that are not yet in Kafka
    models: list[str] = []  # the live versions
    problem: str | None = None


def look(settings: Settings) -> Status:
    status = Status()
    try:
        with connect(running_database_url(settings)) as connection:
            limit_waiting(connection, 2)
            survey(status, connection, partial(running_broker, settings))
    except Busy:
        status.problem = LOCKED
    except (ServiceError, DatabaseError, OSError) as error:
        status.problem = str(error).partition("\n")[0]
    return status


def survey(status: Status, connection: Connection, reach: Callable[[], Broker]) -> None:
    """Fill it in. Trouble with Kafka becomes its `problem`, and trouble with PostgreSQL raises."""
    try:
        broker = reach()
        if missing := broker.missing_topics():
            raise ServiceError(f"the topic {broker.topic(missing[0])} has not been made")
        from streams import positions

        status.lag = sum(map(len, positions.unapplied(connection, broker).values()))
    except (ServiceError, OSError) as error:
        status.problem = str(error).partition("\n")[0]
    # After the lag and in this order, so that work cannot slip between the counts.
    if schema_revision(connection):
        status.backlog = backlog.size(connection)
        status.outbox = outbox.size(connection)
        status.models = [each.version for each in registry.versions(connection) if each.live]
    status.ready = status.problem is None


def show(as_json: bool) -> None:
    status = look(read_settings())
    if as_json:
        write_lines([msgspec.json.encode(status)])
        return
    if status.ready:
        lines = [
            "ready",
            f"events waiting in Kafka: {status.lag:,}",
            f"results to compute: {status.backlog:,}; to publish: {status.outbox:,}",
            f"live models: {', '.join(status.models) or 'none'}",
        ]
    else:
        lines = [f"not ready: {status.problem}"]
    write_lines(plain(line).encode() for line in lines)
