"""What users have clicked."""

from litestar import get

from agristream.api.calls import Call, Count, Id, Place
from schemas.bodies import ActiveUser, Rows, TitledClick, UserSequence
from store import browsing, clicks


@get("/users/active")
async def active_users(request: Call, k: Count = 20) -> Rows[ActiveUser]:
    """List the users who clicked last."""
    return Rows(await request.backend.read(lambda db: browsing.active_users(db, k)))


@get("/users/sequence")
async def user_sequence(request: Call, user_id: Id) -> UserSequence:
    """Get the sequence from which a user's list is computed. An unknown user's is empty."""
    found = await request.backend.read(lambda db: clicks.users(db, [user_id]))
    return UserSequence(user_id, found[user_id].item_ids if found else [])


@get("/users/clicks")
async def user_clicks(
    request: Call, user_id: Id, k: Count = 20, page: Place = None
) -> Rows[TitledClick]:
    """List a user's stored clicks with the items' titles, newest first."""
    return await request.backend.read(lambda db: browsing.clicks(db, user_id, k, page))
