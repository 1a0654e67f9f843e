"""The command line. Commands import what they need when run, so that each starts quickly."""

import gc
import logging
import os
import signal
import sys
import threading

import typer

from agristream.cli import answers, events, models, roles, upkeep
from schemas.errors import AgristreamError
from streams import WORKER_THREAD

app = typer.Typer(
    help="Recommendations, duplicate questions, crops and tree heights from a stream of events.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (roles, events, answers, models, upkeep):
    app.add_typer(group.app)


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    for library in ("aiokafka", "faust", "gensim", "kafka", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # what matters reaches us as errors
    gc.set_threshold(50_000)  # above a batch's objects, which would set off sweeps of all memory
    sys.setswitchinterval(0.0005)  # a thread waits this long for the GIL after every query
    code = _run()
    # A worker's thread that is still busy would hold up the exit. Its batch rolls back.
    if any(thread.name.startswith(WORKER_THREAD) for thread in threading.enumerate()):
        sys.stdout.flush()
        os._exit(code)
    sys.exit(code)


def _run() -> int:
    try:
        app()
    except SystemExit as ending:
        return int(ending.code or 0)
    except Exception as error:
        from agristream.terminal import say
        from store.database import DatabaseError

        if isinstance(error, DatabaseError):
            say(f"agristream: PostgreSQL: {str(error).partition(os.linesep)[0]}", logging.ERROR)
        elif isinstance(error, AgristreamError | OSError):
            say(f"agristream: {error}", logging.ERROR)
        else:
            raise
    return 1
