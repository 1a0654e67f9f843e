"""Events on their way to Kafka."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Union

import msgspec
from litestar import delete, post
from litestar.params import QueryParameter

from agristream.api.backend import APPLY_SECONDS
from agristream.api.calls import Call, Id, errors_in, read_batch
from schemas.bodies import Receipt
from schemas.decoding import Decoder, Entry
from schemas.events import KINDS, Forget
from schemas.requests import checked_id
from schemas.results import Origin
from store import browsing
from streams.broker import Partition

_decode = Decoder(list(KINDS.values()), None)

Wait = Annotated[
    bool,
    QueryParameter(
        description=f"Also wait, up to {APPLY_SECONDS} s, until a worker has stored the events. "
        "If `applied` is then true, every later answer takes them into account."
    ),
]


async def _deliver(call: Call, read: Callable[[], list[Entry]], wait: bool) -> Receipt:
    def send() -> tuple[Receipt, dict[Partition, int]]:
        offsets = call.backend.send(entries := read())
        errors = errors_in(entries)
        return Receipt(len(entries) - len(errors), errors), offsets

    receipt, offsets = await call.backend.sending.run(send)
    receipt.applied = wait and await call.backend.applied(offsets)
    return receipt


@post("/events", status_code=202, batch_of=Union[*KINDS.values()])
async def post_events(request: Call, wait: Wait = False) -> Receipt:
    """Send one event or an array. The reply comes once Kafka has acknowledged them.

    A bad event is listed in `errors`, and becomes a dead letter as it would from a file.
    """
    return await _deliver(request, partial(read_batch, await request.body(), _decode), wait)


@delete("/users", status_code=202)
async def erase_user(request: Call, user_id: Id, wait: Wait = False) -> Receipt:
    """Erase all that is stored of a user, and what they did until now, by a `forget` event."""
    now, user_id = datetime.now(UTC), checked_id("user_id", user_id)
    # A platform's clock may be ahead, or its times local ones with no zone.
    latest = await request.backend.read(partial(browsing.last_active, user_id=user_id))
    event = Forget(user_id=user_id, timestamp=max(now, latest or now))
    entry = Entry(event, msgspec.json.encode(event), Origin())
    return await _deliver(request, lambda: [entry], wait)
