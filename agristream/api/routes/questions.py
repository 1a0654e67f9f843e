"""Questions and their matches."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from agristream.api.calls import TEXT, Call, Count, Id, Place
from agristream.api.errors import not_found
from schemas.bodies import LookUp, Review, Rows
from schemas.fields import MAX_QUESTION
from schemas.results import Match
from store import browsing


@get("/questions/lookup")
async def look_up_question(
    request: Call,
    text: Annotated[str, QueryParameter(min_length=1, max_length=MAX_QUESTION, pattern=TEXT)],
    k: Annotated[int, QueryParameter(ge=1, le=10, description="Candidates to list.")] = 5,
) -> LookUp:
    """Find the stored questions that are most like this text, with answers. Nothing is stored."""
    if not text.strip():
        return LookUp("new", None, [])
    return await request.backend.questions(lambda judges, db: judges.look_up(db, text, k))


@get("/questions/match")
async def question_match(request: Call, question_id: Id) -> Match:
    """Get a stored question's match."""
    found = await request.backend.read(
        lambda db: browsing.result(db, "matches", question_id, Match)
    )
    if found is None:
        raise not_found("question_id", "question that has been matched")
    return found


@get("/questions/review")
async def review_queue(request: Call, k: Count = 20, page: Place = None) -> Rows[Review]:
    """List `similar` matches that await an expert, newest first. A `pair` event settles one."""
    return await request.backend.survey(lambda db: browsing.reviews(db, k, page))
