"""Every failure in one format."""

import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException

from agristream.commands.status import LOCKED
from schemas.bodies import Failure, Problem
from schemas.errors import FileError, ModelError, RequestError, ServiceError
from store.database import Busy, DatabaseError

# On every answer: no cache keeps users' data, and no browser takes their text for a page.
PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

log = logging.getLogger(__name__)


class Refused(Exception):
    def __init__(self, status: int, *problems: Problem) -> None:
        self.status, self.problems = status, list(problems)


def not_found(field: str, what: str) -> Refused:
    return Refused(404, Problem(f"`{field}` names no {what}", field))


def respond(request: Request[Any, Any, Any], error: Exception) -> Response[Failure]:
    status, problems = _explain(request, error)
    headers = _HEADERS.get(status) or getattr(error, "headers", None) or {}
    return Response(Failure(problems), status_code=status, headers=PRIVATE | headers)


def _explain(request: Request[Any, Any, Any], error: Exception) -> tuple[int, list[Problem]]:
    match error:
        case Refused():
            return error.status, error.problems
        case ValidationException(extra=list(found)):
            return 400, [Problem(each["message"], each.get("key")) for each in found]
        case ValidationException(detail=str(said)) if said.startswith("Missing required"):
            field = said.split("'")[1]
            return 400, [Problem(f"`{field}` is missing", field)]
        case HTTPException(status_code=413):
            most = request.route_handler.resolve_request_max_body_size()
            return 413, [Problem(f"the body is larger than {most:,} bytes", "body")]
        case HTTPException():
            return error.status_code, [Problem(error.detail)]
        case RequestError():
            return 400, [Problem.of(str(error))]
        case FileError():
            return 400, [Problem(str(error), "body")]
        case ServiceError() | ModelError():
            return 503, [Problem(str(error))]
        case Busy():
            return 503, [Problem(LOCKED)]
        case DatabaseError() if (error.sqlstate or "08").startswith(("08", "40", "53", "57")):
            return 503, [Problem("PostgreSQL is unavailable: try again shortly")]
    # The template, since the address and the query are the caller's text.
    log.error("%s failed", request.scope.get("path_template"), exc_info=error)
    return 500, [Problem("the request failed: the server's log has the cause")]
