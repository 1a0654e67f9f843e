"""One training in a process of its own, which yields the processor and ends with its parent."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import msgspec

from schemas.errors import AgristreamError
from store import runs
from store.database import DatabaseError, connect

_NICENESS = 10

log = logging.getLogger(__name__)


class Job(msgspec.Struct):
    name: str
    cause: runs.Cause
    after: int | None  # the model's newest run when the job was found due
    database_url: str
    parent: str  # whose pulse keeps the job's locks: at low priority its own might falter
    device: str
    encoder: str | None


def start(job: Job) -> subprocess.Popen[bytes]:
    """Closing its standard input ends it. The job goes that way too, since it holds a password."""
    # -P: the working folder may hold someone's own `models.py`.
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, bufsize=0, stdin=pipe, stderr=pipe, start_new_session=True)
    assert process.stdin and process.stderr
    said = os.fdopen(os.dup(process.stderr.fileno()), errors="replace")
    threading.Thread(target=_relay, args=[job.name, said], daemon=True).start()
    with suppress(BrokenPipeError):
        process.stdin.write(msgspec.json.encode(job) + b"\n")
    return process


def _relay(name: str, said: TextIO) -> None:
    """So that the job's warnings take the form of the parent's log."""
    with said:
        for line in said:
            log.warning("training %s: %s", name, line.rstrip())


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def _main() -> None:
    os.nice(_NICENESS)
    with suppress(OSError):  # where Linux shares the processor by session, only this counts
        Path("/proc/self/autogroup").write_text(str(_NICENESS))
    logging.getLogger("gensim").setLevel(logging.CRITICAL)
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        _train(job)
    except AgristreamError, DatabaseError:
        sys.exit(1)  # the run's record says why, or else the parent makes one


def _train(job: Job) -> None:
    with (
        connect(job.database_url, job.parent) as connection,
        runs.turn(connection, job.name) as ours,
    ):
        if ours and runs.newest(connection, job.name) == job.after:
            from streams import training  # with PyTorch, which takes seconds

            training.train(
                connection, job.name, "default", job.device, lambda *_: None, job.encoder, job.cause
            )


if __name__ == "__main__":
    _main()
