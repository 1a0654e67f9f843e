"""A container's health check: `python -m agristream.health [api]` exits 0 if its role is well.

It runs every few seconds, so it reads two variables itself and imports only the standard library.
"""

import os
import re
import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPException

_SECONDS = 8


def _get(variable: str, path: str) -> str:
    if not (port := os.environ.get(variable, "")).isdecimal():
        sys.exit(f"{variable} must name the port to ask")
    try:
        with closing(HTTPConnection("127.0.0.1", int(port), timeout=_SECONDS)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
    except (OSError, HTTPException) as error:
        sys.exit(f"port {port} does not answer: {error}")
    if response.status != 200:
        sys.exit(text)
    return text


def _check_servers() -> None:
    """By what the role's own metrics say of the servers that it needs."""
    metrics = _get("AGRISTREAM_METRICS_PORT", "/metrics")
    states = dict(re.findall(r'agristream_source_up\{source="(postgresql|kafka)"\} (\d)', metrics))
    if down := [name for name, up in ({"postgresql": "0"} | states).items() if up != "1"]:
        sys.exit(f"cannot use {' or '.join(down)}")


if __name__ == "__main__":
    if sys.argv[1:] == ["api"]:
        _get("AGRISTREAM_API_PORT", "/v1/health/ready")
    else:
        _check_servers()
