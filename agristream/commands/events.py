"""Moving events between files, Kafka and PostgreSQL."""

import gzip
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path

from agristream.output import whole_file
from agristream.services import broker, database
from agristream.settings import read_settings
from agristream.terminal import progress, say, write_lines
from schemas import published
from schemas.decoding import Entry
from schemas.events import KINDS
from schemas.files import batches, read_events
from schemas.options import TableOptions
from schemas.results import DeadLetter

_SHOWN = 3  # dead letters of each file


def _load(
    files: Sequence[Path],
    kind: str | None,
    options: TableOptions,
    verb: str,
    deliver: Callable[[list[Entry]], list[DeadLetter]],
) -> None:
    for path in files:
        refused, shown = 0, list[DeadLetter]()
        with progress(path.name) as bar:
            entries = read_events(path, KINDS[kind] if kind else None, options, summaries=True)
            for batch in batches(entries):
                letters = deliver(batch)
                refused += len(letters)
                shown += letters[: _SHOWN - len(shown)]
                bar.advance(len(batch))
        bad = f", {refused:,} refused (see `agristream dead-letters`)" if refused else ""
        say(f"{path.name}: {bar.done - refused:,} events {verb}{bad}")
        for letter in shown:
            say(f"  {letter.origin}: {letter.reason}")


def send(files: Sequence[Path], kind: str | None, options: TableOptions) -> None:
    from streams import eventlog
    from streams.sender import Sender

    with closing(Sender(broker(read_settings()))) as sender:
        _load(files, kind, options, "sent", partial(eventlog.send, sender))


def replay(files: Sequence[Path], kind: str | None, options: TableOptions) -> None:
    from streams.pipeline import Pipeline

    settings = read_settings()
    with database(settings) as connection:
        _load(
            files, kind, options, "applied", partial(Pipeline(settings.device).replay, connection)
        )


def record(path: Path, overwrite: bool) -> None:
    from streams import eventlog

    with (
        whole_file(path, overwrite) as file,
        eventlog.recorded(broker(read_settings())) as lines,
        progress(path.name) as bar,
    ):
        packed = path.suffix.lower() == ".gz"
        with gzip.open(file, "wb", compresslevel=4) if packed else nullcontext(file) as log:
            while part := list(islice(lines, 500)):
                log.write(b"\n".join([*part, b""]))
                bar.advance(len(part))
    say(f"{path}: {bar.done:,} events recorded")


def schemas(names: Sequence[str], folder: Path | None) -> None:
    if folder is None:
        write_lines(map(published.document, names))
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / f"{name}.schema.json").write_bytes(published.document(name) + b"\n")
    say(f"{folder}: {len(names)} written")
