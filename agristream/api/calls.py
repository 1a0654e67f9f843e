"""What routes share: the request, its key, its parameters, and a batch in its body."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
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
from schemas.salvage import elements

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
        known = _parameters(route)
        for name, count in Counter(name for name, _ in call.query_params.multi_items()).items():
            if name not in known:
                said = f"`{name[:40]}` is not one of the parameters: {', '.join(known)}"
                raise Refused(400, Problem(said, name[:40]))
            if count > 1 and not known[name]:
                raise Refused(400, Problem(f"`{name}` takes only one value", name))

    return guard


@cache
def _parameters(route: BaseRouteHandler) -> dict[str, bool]:
    """With whether each is a list."""
    expected = route.create_kwargs_model({}).expected_query_params
    return dict(sorted((each.field_alias, each.is_sequence) for each in expected))


def read_batch(body: bytes, decode: Decoder) -> list[Entry]:
    """An array counts as a file does, and a lone event as a message on Kafka does."""
    body = body.removeprefix(BOM_UTF8).strip()
    lone = not body.startswith(b"[")
    try:
        parts = _parts(b"[%b]" % body if lone else body)
    except (ValueError, RecursionError) as error:
        raise Refused(400, Problem(f"the body is not JSON: {error}", "body")) from None
    if lone and len(parts) != 1:
        raise Refused(400, Problem("the body is not JSON: send one value or an array", "body"))
    if len(parts) > MAX_BATCH:
        raise Refused(413, Problem(f"a batch holds at most {MAX_BATCH:,} events", "body"))
    # With the day, a fault that comes again is a new letter, and a repeated request is not.
    source = f"HTTP on {datetime.now(UTC):%Y-%m-%d}"
    entries = [decode(part, Origin(file=source, line=n)) for n, part in enumerate(parts, 1)]
    return entries if lone else list(map(ReadingIds().name, entries))


def _parts(array: bytes) -> list[bytes]:
    try:
        return list(map(bytes, _split(array)))
    except msgspec.DecodeError:
        return elements(array, MAX_BATCH + 1)  # a NaN or a cut emoji spoils only its own event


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
