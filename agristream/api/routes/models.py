"""The trained models, and which of them serve."""

from collections.abc import Callable
from typing import Annotated, Literal

from litestar import delete, get, post
from litestar.params import FromQuery, QueryParameter

from agristream.api.calls import Call, Count, Id
from agristream.api.errors import Refused, not_found
from schemas.bodies import Problem, Rows
from schemas.errors import ModelError, RequestError
from store import registry, runs
from store.database import Connection
from store.switches import Serving
from streams import quality, switching

Name = Literal["recommender", "questions", "crop", "height"]


@get("/models")
async def list_models(request: Call) -> Rows[registry.Version]:
    """List every stored version with its figures at the gate, oldest first."""
    return Rows(await request.backend.read(registry.versions))


@get("/models/runs")
async def training_runs(
    request: Call, name: FromQuery[Name | None] = None, k: Count = 20
) -> Rows[runs.Run]:
    """List the last trainings with their outcomes, newest first."""
    return Rows(await request.backend.read(lambda db: runs.recent(db, name, k)))


@get("/models/quality")
async def live_quality(
    request: Call, days: Annotated[int, QueryParameter(ge=1, le=365)] = 7
) -> quality.Quality:
    """Get errors on new outcomes, click-through in the last `days`, the A/B split and drift."""
    return await request.backend.survey(lambda db: quality.report(db, days))


async def _switch(
    call: Call, change: Callable[[Connection, str], Serving], version: str | None = None
) -> Serving:
    """`change` gets the device too."""

    def work(connection: Connection) -> Serving:
        if version and not registry.versions(connection, version):
            raise not_found("version", "stored model")
        try:
            return change(connection, call.backend.settings.device)
        except (RequestError, ModelError) as error:
            raise Refused(409, Problem(str(error))) from None

    return await call.backend.switch(work)


@post("/models/promote", status_code=200)
async def promote(request: Call, version: Id) -> Serving:
    """Make a version live, once every worker and API has loaded it."""
    return await _switch(request, lambda db, on: switching.promote(db, version, on), version)


@post("/models/rollback", status_code=200)
async def roll_back(request: Call, name: FromQuery[Name]) -> Serving:
    """Go back to what served before the live version, and pin that."""
    return await _switch(request, lambda db, on: switching.roll_back(db, name, on))


@post("/models/pin", status_code=200)
async def pin(request: Call, name: FromQuery[Name], pinned: FromQuery[bool] = True) -> Serving:
    """Keep trainings from replacing the live version, or with `pinned=false` let them again."""
    return await _switch(request, lambda db, _: switching.pin(db, name, pinned))


@post("/models/split", status_code=200)
async def split(
    request: Call, version: Id, share: Annotated[float, QueryParameter(gt=0, lt=1)] = 0.5
) -> Serving:
    """Serve a share of the users from this recommender, and the others from the live one."""
    return await _switch(request, lambda db, on: switching.split(db, version, share, on), version)


@delete("/models/split", status_code=200)
async def stop_split(request: Call) -> Serving:
    """Serve all users from the live recommender again."""
    return await _switch(request, lambda db, _: switching.stop_split(db))
