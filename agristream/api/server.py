"""The API on a thread of its own, so that one process can run it beside a worker."""

import socket
import threading
from typing import Self

import uvicorn
import uvloop

from agristream.api import access
from agristream.api.app import create_app
from agristream.api.backend import Backend
from agristream.api.metrics import measured
from agristream.settings import Settings
from schemas.errors import ServiceError
from streams import WORKER_THREAD

_STOP_SECONDS = 6  # for requests in hand: longer than Kafka may take to acknowledge


class Api:
    """Runs from entering to leaving, whether or not Kafka and PostgreSQL do."""

    def __init__(self, settings: Settings) -> None:
        self._backend = Backend(settings)
        config = uvicorn.Config(
            measured(create_app(self._backend, access.keys(settings))),
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # addresses hold users' ids and questions
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than a load balancer's, which would meet a closed one
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        self._server = uvicorn.Server(config)
        host, port = settings.api_host, access.port(settings, free=True)
        self.address = access.address(host, port)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=config.backlog)
        except OSError as error:
            raise ServiceError(
                f"cannot listen on {host}, port {port}: {error.strerror}. "
                "Set AGRISTREAM_API_HOST and AGRISTREAM_API_PORT"
            ) from None
        self._thread = threading.Thread(
            target=lambda: uvloop.run(self._serve()), name=WORKER_THREAD, daemon=True
        )

    async def _serve(self) -> None:
        async with self._backend.running():
            await self._server.serve([self._socket])

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.should_exit = True
        self._thread.join(_STOP_SECONDS + 1)
        self._socket.close()

    def watch(self, seconds: float | None = None) -> None:
        """Wait, but raise at once if the server has failed."""
        self._thread.join(seconds)
        if not self._thread.is_alive():
            raise ServiceError("the API has stopped")
