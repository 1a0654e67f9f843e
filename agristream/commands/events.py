"""Moving events between files, Kafka and PostgreSQL."""

import gzip
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from agristream.services import broker, database
from agristream.settings import read_settings
from agristream.terminal import progress, say
from schemas.decoding import Entry
from schemas.errors import AgristreamError, FileError
from schemas.events import KINDS
from schemas.files import batches, read_events
from schemas.results import DeadLetter

_SHOWN = 3  # dead letters of each file


def _load(
    files: Sequence[Path],
    kind: str | None,
    encoding: str | None,
    verb: str,
    deliver: Callable[[list[Entry]], list[DeadLetter]],
) -> None:
    for path in files:
        refused, shown = 0, list[DeadLetter]()
        with progress(path.name) as bar:
            for batch in batches(read_events(path, KINDS[kind] if kind else None, encoding)):
                letters = deliver(batch)
                refused += len(letters)
                shown += letters[: _SHOWN - len(shown)]
                bar.advance(len(batch))
        bad = f", {refused:,} refused (see `agristream export dead-letters`)" if refused else ""
        say(f"{path.name}: {bar.done - refused:,} events {verb}{bad}")
        for letter in shown:
            say(f"  {letter.origin}: {letter.reason}")


def send(files: Sequence[Path], kind: str | None, encoding: str | None) -> None:
    from streams import eventlog
    from streams.broker import Sender

    with closing(Sender(broker(read_settings()))) as sender:
        _load(files, kind, encoding, "sent", partial(eventlog.send, sender))


def replay(files: Sequence[Path], kind: str | None, encoding: str | None) -> None:
    from streams.pipeline import Pipeline

    settings = read_settings()
    with database(settings) as connection:
        _load(
            files, kind, encoding, "applied", partial(Pipeline(settings.device).replay, connection)
        )


def record(path: Path, overwrite: bool) -> None:
    from streams import eventlog

    if path.exists() and not path.is_file():
        raise FileError(f"{path} is not a regular file")
    if path.exists() and path.stat().st_size and not overwrite:
        raise FileError(f"{path} exists: choose another name, or add --overwrite")
    if not path.parent.is_dir():
        raise FileError(f"there is no folder {path.parent}")
    with (
        eventlog.recorded(broker(read_settings())) as lines,
        _whole_file(path) as file,
        progress(path.name) as bar,
    ):
        packed = path.suffix.lower() == ".gz"
        with gzip.open(file, "wb", compresslevel=4) if packed else nullcontext(file) as log:
            while part := list(islice(lines, 500)):
                log.write(b"\n".join([*part, b""]))
                bar.advance(len(part))
    say(f"{path}: {bar.done:,} events recorded")


@contextmanager
def _whole_file(path: Path) -> Iterator[IO[bytes]]:
    """It gets its name only when it is complete, and only its owner can read it."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".recording-") as folder:
        draft = Path(folder, path.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def rewind(topic: str) -> None:
    from store import offsets

    with database(read_settings()) as connection:
        if not offsets.forget(connection, topic):
            raise AgristreamError(f"no worker has read a topic named {topic!r}")
    say(f"Workers will read {topic} from its start")
