"""Rates and latency of HTTP requests, by the route's template and never by its address."""

import time
from http import HTTPMethod

from litestar.types import ASGIApp, Message, Receive, Scope, Send
from prometheus_client import Counter, Histogram

from streams.metrics import SECONDS

_REQUESTS = Counter("agristream_http_requests", "Requests.", ["method", "route", "status"])
_LATENCY = Histogram(
    "agristream_http_request_seconds", "Until the answer is sent.", ["route"], buckets=SECONDS
)
_UNANSWERED = 499  # the caller left, or the server is stopping


def measured(app: ASGIApp) -> ASGIApp:
    """Around the whole app: Litestar's own middleware misses what no route takes."""

    async def measure(scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), _UNANSWERED

        async def note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            await app(scope, receive, note)
        finally:
            route, method = scope.get("path_template") or "other", scope.get("method")
            method = method if method in HTTPMethod.__members__ else "other"
            _REQUESTS.labels(method, route, status).inc()
            _LATENCY.labels(route).observe(time.perf_counter() - start)

    return measure
