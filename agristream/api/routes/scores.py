"""Scores of readings and pairs, and the plots whose trees calibrate heights."""

from typing import Annotated, Any

from litestar import get, post
from litestar.params import QueryParameter

from agristream.api.calls import NEXT, TEXT, Call, Count, Id, errors_in, read_batch
from agristream.api.errors import not_found
from agristream.api.scoring import SCORED, Judges, Kind
from schemas.bodies import Plot, Rows, Scored, Tree
from schemas.decoding import Decoder
from schemas.events import Reading, TextPair
from schemas.identity import ReadingIds
from schemas.results import PairScore, Score
from store import browsing, plots
from store.database import Connection

_SMALL_BYTES = 8_192  # a larger body queues with the tables, so that a form never waits for it
_DECODERS = {name: Decoder([kind], kind) for name, kind in SCORED.items()}


async def _score(call: Call, kind: Kind) -> Scored[Any]:
    body = await call.body()

    def score(judges: Judges, connection: Connection) -> Scored[Any]:
        entries = list(map(ReadingIds().name, read_batch(body, _DECODERS[kind])))
        errors = errors_in(entries)
        return Scored(judges.score(connection, kind, entries), errors)

    if len(body) > _SMALL_BYTES:
        return await call.backend.bulk_scores(score)
    return await (call.backend.questions if kind == "pair" else call.backend.scores)(score)


@post("/scores/readings", status_code=200, batch_of=Reading)
async def score_readings(request: Call) -> Scored[Score]:
    """Rank crops and estimate heights for one reading or an array. Nothing is stored.

    `type` may be left out.
    """
    return await _score(request, "reading")


@post("/scores/pairs", status_code=200, batch_of=TextPair)
async def score_pairs(request: Call) -> Scored[PairScore]:
    """Compare the two questions of one pair, or of each in an array. Nothing is stored.

    `type` may be left out.
    """
    return await _score(request, "pair")


@get("/scores")
async def stored_score(request: Call, reading_id: Id) -> Score:
    """Get a stored reading's score."""
    found = await request.backend.read(lambda db: browsing.result(db, "scores", reading_id, Score))
    if found is None:
        raise not_found("reading_id", "reading that has been scored")
    return found


@get("/plots")
async def list_plots(
    request: Call,
    k: Count = 20,
    page: Annotated[str | None, QueryParameter(pattern=TEXT, description=NEXT)] = None,
) -> Rows[Plot]:
    """List the plots that have measured trees, by id."""
    return await request.backend.survey(lambda db: browsing.plots(db, k, page))


@get("/plots/trees")
async def plot_trees(request: Call, plot_id: Id) -> Rows[Tree]:
    """List the measured trees that calibrate a plot, which are its latest 500."""
    trees = await request.backend.read(lambda db: plots.measured(db, [plot_id]))
    return Rows([Tree(t.key, t.species, t.dbh_cm or 0, t.height_m or 0) for t in trees])
