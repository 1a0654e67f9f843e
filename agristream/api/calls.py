"""What routes share: the request, its key, its parameters, and a batch in its body."""

from collections.abc import Sequence
from functools import cache
from hmac import compare_digest
from typing import Annotated, Any

import msgspec
from litestar import Request
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.params import QueryParameter
from litestar.types import Guard

from agristream.api.backend import Backend
from agristream.api.errors import Refused
from schemas.bodies import Problem, Role
from schemas.decoding import Decoder, Entry
from schemas.fields import MAX_NAME
from schemas.identity import ReadingIds
from schemas.results import DeadLetter, Origin

MAX_BODY_BYTES = 4 * 2**20
MAX_BATCH = 5_000
MAX_ROWS = 200

TEXT = r"^[^\x00]*$"  # PostgreSQL refuses NUL
ID = QueryParameter(min_length=1, max_length=MAX_NAME, pattern=TEXT)
NEXT = "The `next_page` of the page before."

Id = Annotated[str, ID]
Count = Annotated[int, QueryParameter(ge=1, le=MAX_ROWS, description="Rows on a page.")]
Place = Annotated[str | None, QueryParameter(pattern=r"^[0-9]{1,18}$", description=NEXT)]

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Call(Request[Any, Any, Any]):
    @property
    def backend(self) -> Backend:
        backend: Backend = self.app.state["backend"]
        return backend


def needs(*roles: Role) -> Guard:
    """The admin key opens every route."""
    allowed = {*roles, "admin"}

    async def guard(call: ASGIConnection[Any, Any, Any, Any], route: BaseRouteHandler) -> None:
        header = dict(call.scope["headers"]).get(b"authorization", b"")
        scheme, _space, given = header.partition(b" ")
        keys = call.app.state["keys"].items()
        held = [role for role, key in keys if compare_digest(key.encode(), given.strip())]
        if not held or scheme.lower() != b"bearer":
            said = "send `Authorization: Bearer KEY`, with a key that `agristream keys` prints"
            raise Refused(401, Problem(said, "Authorization"))
        if held[0] not in allowed:
            said = f"this needs the {roles[0]} key, and not the {held[0]} key"
            raise Refused(403, Problem(said, "Authorization"))
        call.scope["auth"] = held[0]
        # A misspelt `user_id` would otherwise get a stranger's list, and nobody would notice.
        if unknown := [name[:40] for name in call.query_params if name not in _parameters(route)]:
            said = f"`{unknown[0]}` is not one of the parameters: {', '.join(_parameters(route))}"
            raise Refused(400, Problem(said, unknown[0]))

    return guard


@cache
def _parameters(route: BaseRouteHandler) -> list[str]:
    return sorted(each.field_alias for each in route.create_kwargs_model({}).expected_query_params)


def read_batch(body: bytes, decode: Decoder) -> list[Entry]:
    """An array counts as a file does, and a lone event as a message on Kafka does."""
    lone = not body.lstrip().startswith(b"[")
    try:
        parts = [msgspec.json.decode(body, type=msgspec.Raw)] if lone else _split(body)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refused(400, Problem(f"the body is not JSON: {error}", "body")) from None
    if len(parts) > MAX_BATCH:
        raise Refused(413, Problem(f"a batch holds at most {MAX_BATCH:,} events", "body"))
    entries = [decode(bytes(part), Origin(file="HTTP", line=n)) for n, part in enumerate(parts, 1)]
    return entries if lone else list(map(ReadingIds().name, entries))


def errors_in(entries: Sequence[Entry]) -> list[Problem]:
    """Raises them if nothing is left, for a caller who looks only at the status."""
    errors = [
        Problem.of(entry.event.reason, index)
        for index, entry in enumerate(entries)
        if isinstance(entry.event, DeadLetter)
    ]
    if errors and len(errors) == len(entries):
        raise Refused(400, *errors)
    return errors
