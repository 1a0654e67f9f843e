"""Standard error as JSON lines."""

import logging
import sys
import threading
from collections.abc import Sequence

from pythonjsonlogger.json import JsonFormatter

from agristream import terminal

log = logging.getLogger("agristream")


def as_json(roles: Sequence[str]) -> None:
    """For the rest of the process, and for messages, warnings and crashes too."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter(
            ["levelname", "name", "process", "message"],
            rename_fields={"levelname": "level", "name": "logger", "exc_info": "exception"},
            static_fields={"role": ",".join(roles)},
            timestamp="time",
        )
    )
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    terminal.say_to(log)
    sys.excepthook = lambda kind, error, trace: _crashed(error)
    threading.excepthook = lambda crash: _crashed(crash.exc_value)


def _crashed(error: BaseException | None) -> None:
    log.critical("crashed: %r", error, exc_info=error)
