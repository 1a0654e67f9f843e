"""Events from a file: an event log or a table, either perhaps compressed."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from itertools import count
from pathlib import Path

from schemas.decoding import Decoder, Entry
from schemas.errors import FileError
from schemas.events import KINDS, Event
from schemas.fields import MAX_EVENT_BYTES
from schemas.identity import ReadingIds
from schemas.options import NO_OPTIONS, TableOptions
from schemas.results import DeadLetter, Origin
from schemas.tables import MAX_TABLE_BYTES, Table, read_table

_File = BufferedReader | gzip.GzipFile

_MAX_LINE_BYTES = 64 * 2**20
_MAX_BLANK_LINES = 100_000  # in a row: a small compressed file can hold billions
_BATCH_EVENTS, _BATCH_BYTES = 5_000, 16 * 2**20
_DOCUMENT = re.compile(rb'\[\s*\{|\{[ \r]*\n\s*"')  # an array of events, or an indented one
_LOG_SUFFIXES = (".jsonl", ".ndjson", ".json")


def read_events(
    path: Path,
    kind: type[Event] | None = None,
    options: TableOptions = NO_OPTIONS,
    *,
    summaries: bool = False,
) -> Iterator[Entry]:
    """One entry for each line or row, in order. A bad one comes as a dead letter.

    With `summaries`, so do a table's totals and notes, after its other rows.
    """
    with _opened(path) as (file, name):
        if not _is_log(file, name):
            table = read_table(file.read(MAX_TABLE_BYTES + 1), name, kind, options)
            yield from table.entries()
            yield from table.left_out() if summaries else ()
        elif options.columns or options.units or options.ignored or options.plot_prefix:
            raise FileError(
                f"{name} is an event log: "
                "--column, --unit, --ignore and --plot-prefix are for tables"
            )
        else:
            yield from map(ReadingIds().name, _read_log(file, name, kind))


def open_table(path: Path, kind: type[Event], options: TableOptions) -> Table | None:
    """None if the file is an event log."""
    with _opened(path) as (file, name):
        if _is_log(file, name):
            return None
        return read_table(file.read(MAX_TABLE_BYTES + 1), name, kind, options)


def read_all[E: Event](
    path: Path, kind: type[E], options: TableOptions = NO_OPTIONS
) -> Iterator[E]:
    """For a file that is of use only as a whole: a bad row is an error."""
    for entry in read_events(path, kind, options):
        if not isinstance(event := entry.event, kind):
            reason = event.reason if isinstance(event, DeadLetter) else f"it is no {kind.kind()}"
            raise FileError(f"{entry.origin}: {reason}")
        yield event


def batches(entries: Iterable[Entry], size: int = _BATCH_EVENTS) -> Iterator[list[Entry]]:
    """If a file breaks off, what was read before that still comes, and then the error."""
    batch: list[Entry] = []
    length = 0
    try:
        for entry in entries:
            batch.append(entry)
            length += len(entry.payload)
            if len(batch) >= size or length >= _BATCH_BYTES:
                yield batch
                batch, length = [], 0
    except FileError:
        yield batch
        raise
    if batch:
        yield batch


@contextmanager
def _opened(path: Path) -> Iterator[tuple[_File, str]]:
    try:
        with ExitStack() as stack:
            file: _File = stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.GzipFile(fileobj=file))
            yield file, path.name.encode(errors="replace").decode()
    except (OSError, EOFError, zlib.error) as error:
        raise FileError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _is_log(file: _File, name: str) -> bool:
    start = file.peek(512).removeprefix(codecs.BOM_UTF8).lstrip()
    if start[:1] not in b"{" and not name.lower().removesuffix(".gz").endswith(_LOG_SUFFIXES):
        return False
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise FileError(f"{name} is UTF-16, but an event log is UTF-8: save it as that")
    if _DOCUMENT.match(start):
        raise FileError(
            f"{name} is a JSON document, but an event log has one event on each line: "
            "convert it with `jq -c`"
        )
    return True


def _read_log(file: _File, name: str, kind: type[Event] | None) -> Iterator[Entry]:
    decode = Decoder([*KINDS.values(), *([kind] if kind else [])], kind)
    blank_lines = blank_bytes = 0
    for number in count(1):
        line = file.readline(_MAX_LINE_BYTES)
        if not line:
            return
        if len(line) == _MAX_LINE_BYTES:
            raise FileError(
                f"{name}, line {number} is over {_MAX_LINE_BYTES >> 20} MiB long; "
                f"an event has at most {MAX_EVENT_BYTES:,} bytes"
            )
        if text := line.removeprefix(codecs.BOM_UTF8).strip():
            blank_lines = blank_bytes = 0
            yield decode(text, Origin(file=name, line=number))
            continue
        blank_lines, blank_bytes = blank_lines + 1, blank_bytes + len(line)
        if blank_lines > _MAX_BLANK_LINES or blank_bytes > _MAX_LINE_BYTES:
            raise FileError(
                f"{name} is blank from line {number - blank_lines + 1} on, for over "
                f"{_MAX_BLANK_LINES:,} lines or {_MAX_LINE_BYTES >> 20} MiB"
            )
