"""Lists of items, computed from what is stored at the moment of asking."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from agristream.api.calls import ID, MAX_ROWS, NEXT, Call, Id
from agristream.api.errors import not_found
from schemas.bodies import Problem, Rows
from schemas.errors import RequestError
from schemas.events import Item
from schemas.requests import MAX_K, ListRequest, checked_id
from schemas.results import Page
from store import browsing

Length = Annotated[int, QueryParameter(ge=1, le=MAX_K, description="Items on a page.")]
User = Annotated[str | None, ID]
Viewed = Annotated[
    list[str] | None,
    QueryParameter(max_items=MAX_K, description="Items just viewed, oldest first."),
]
Categories = Annotated[
    list[str] | None,
    QueryParameter(max_items=MAX_ROWS, description="Such as Atmosphere>Rain; any of several."),
]
From = Annotated[str | None, QueryParameter(name="from", description="Covers this day or later.")]
To = Annotated[str | None, QueryParameter(name="to", description="Covers this day or earlier.")]
Exclude = Annotated[
    list[str] | None, QueryParameter(max_items=MAX_K, description="Items to leave out.")
]
Seen = Annotated[bool, QueryParameter(description="List viewed items too.")]
Token = Annotated[str | None, QueryParameter(description=NEXT)]


@get("/recommendations")
async def recommend(
    request: Call,
    user_id: User = None,
    viewed: Viewed = None,
    include_seen: Seen = False,
    k: Length = 10,
    category: Categories = None,
    start: From = None,
    end: To = None,
    exclude: Exclude = None,
    page: Token = None,
) -> Page:
    """List items for a user, or for a guest by what they viewed. With neither, trending ones."""
    asked = ListRequest.read(
        k, category, start, end, exclude, page,
        user_id=user_id, viewed=tuple(viewed or ()), include_seen=include_seen,
    )  # fmt: skip
    return await request.backend.list_for(asked)


@get("/items/similar")
async def similar_items(
    request: Call,
    item_id: Id,
    user_id: User = None,
    k: Length = 10,
    category: Categories = None,
    start: From = None,
    end: To = None,
    exclude: Exclude = None,
    page: Token = None,
) -> Page:
    """List items like this one, without those that the user has seen."""
    asked = ListRequest.read(
        k, category, start, end, exclude, page, user_id=user_id, similar_to=item_id
    )
    try:
        return await request.backend.list_for(asked)
    except RequestError as error:
        if Problem.of(str(error)).field in ("k", "page"):
            raise
        raise not_found("item_id", "item of the catalogue") from None


@get("/items/trending")
async def trending_items(
    request: Call,
    k: Length = 10,
    category: Categories = None,
    start: From = None,
    end: To = None,
    exclude: Exclude = None,
    page: Token = None,
) -> Page:
    """List the items with the most viewers of late."""
    return await request.backend.list_for(ListRequest.read(k, category, start, end, exclude, page))


@get("/items")
async def get_items(
    request: Call, item_id: Annotated[list[str], QueryParameter(max_items=MAX_ROWS)]
) -> Rows[Item]:
    """Get these items with their titles, in this order. Unknown ones are left out."""
    ids = dict.fromkeys(checked_id("item_id", each) for each in item_id)
    found = await request.backend.read(lambda db: browsing.items(db, ids))
    return Rows([found[each] for each in ids if each in found])
