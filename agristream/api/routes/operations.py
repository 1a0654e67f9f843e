"""Health, the overview, and dead letters."""

from litestar import get

from agristream.api.calls import Call, Count, Place
from agristream.api.errors import Refused
from agristream.commands.status import Status, survey
from schemas.bodies import Health, Key, OpenLetter, Problem, Rows
from store import browsing, offsets
from store.database import Connection


class Overview(Status, kw_only=True):
    applied: int  # offsets passed in Kafka; its rise between two calls is the throughput
    dead_letters: int
    stored: dict[str, int]


@get("/health/live")
async def live() -> Health:
    """Say that the process answers."""
    return Health(True)


@get("/health/ready")
async def ready(request: Call) -> Health:
    """Say whether PostgreSQL and Kafka can be used, and the live models are loaded."""
    if down := [each for each in request.backend.dependencies if each.problem]:
        raise Refused(503, *(Problem(str(each.unavailable())) for each in down))
    if not request.backend.warm:
        raise Refused(503, Problem("the models are being loaded: try again shortly"))
    return Health(True)


@get("/key")
async def key_role(request: Call) -> Key:
    """Say which key this is."""
    return Key(request.auth)


@get("/overview")
async def overview(request: Call) -> Overview:
    """Get the lag, the work that waits, the stored totals and the live models."""

    def look(connection: Connection) -> Overview:
        found = Overview(
            applied=sum(each.next_offset for each in offsets.positions(connection).values()),
            dead_letters=browsing.open_letters(connection),
            stored=browsing.totals(connection),
        )
        survey(found, connection, request.backend.broker)
        return found

    return await request.backend.survey(look)


@get("/dead-letters")
async def dead_letters(request: Call, k: Count = 20, page: Place = None) -> Rows[OpenLetter]:
    """List the open dead letters, newest first, each with the start of its payload."""
    return await request.backend.survey(lambda db: browsing.dead_letters(db, k, page))
