"""Events from a table: CSV, TSV or a workbook, as people save them."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import charset_normalizer
import msgspec

from schemas.cells import RowReader, decimal_mark
from schemas.decoding import Decoder, Entry, refuse
from schemas.errors import FileError
from schemas.events import KINDS, MEASUREMENTS, NUMBERS, OUTCOMES, Event, Forget, Reading
from schemas.headers import Column, attribute_name, column
from schemas.results import Origin
from schemas.workbooks import WORKBOOK_STARTS, Row, sheets

MAX_TABLE_BYTES = 256 * 2**20
_HEADER_WITHIN = 30  # rows
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]

log = logging.getLogger(__name__)
csv.field_size_limit(MAX_TABLE_BYTES)


@dataclass(frozen=True)
class _Header:
    line: int
    kind: type[Event]
    columns: list[Column]

    @property
    def known(self) -> int:
        return sum(column.field is not None for column in self.columns)


def read_table(
    content: bytes, name: str, kind: type[Event] | None, encoding: str | None
) -> Iterator[Entry]:
    if len(content) > MAX_TABLE_BYTES:
        raise FileError(
            f"{name} holds more than {MAX_TABLE_BYTES >> 20} MiB: split it, or use an event log"
        )
    if content.startswith(WORKBOOK_STARTS):
        header, rows = _read_workbook(content, name, kind)
    else:
        header, rows = _read_text(content, name, kind, encoding)
    _check(header, name)
    rows = [row for row in rows if row[0] > header.line]
    numeric = [n for n, each in enumerate(header.columns) if each.field in NUMBERS]
    cells = (row[n] for _, row in rows for n in numeric if n < len(row))
    read_row = RowReader(header.kind, header.columns, decimal_mark(cells))
    decode = Decoder([header.kind], header.kind)
    names = [column.header for column in header.columns]
    # An erasure finds a refused row by these two names.
    keys = [c.field if c.field in ("user_id", "timestamp") else c.header for c in header.columns]
    for line, row in rows:
        origin = Origin(file=name, line=line)
        if row == names:  # the header again, where two exports were joined
            continue
        try:
            yield decode(msgspec.json.encode(read_row(row)), origin)
        except ValueError as error:
            labels = keys + [f"column {n + 1}" for n in range(len(names), len(row))]
            payload = msgspec.json.encode(dict(zip(labels, row, strict=False)))
            yield Entry(refuse(str(error), payload, origin), payload, origin)


def _read_workbook(
    content: bytes, name: str, kind: type[Event] | None
) -> tuple[_Header, list[Row]]:
    found = {
        title: (header, rows)
        for title, rows in sheets(content, name)
        if (header := _find_header(rows[:_HEADER_WITHIN], name, kind))
    }
    if len(found) > 1:
        raise FileError(
            f"{name} has events on several sheets ({', '.join(found)}): save each alone"
        )
    if not found:
        raise _no_header(name, kind)
    return found.popitem()[1]


def _decode(content: bytes, name: str, encoding: str | None) -> str:
    possible = charset_normalizer.from_bytes(
        content,
        cp_isolation=[encoding.lower().removesuffix("-sig")] if encoding else _ENCODINGS,
        threshold=1e9,  # columns of codes and numbers must not be mistaken for garbled text
        preemptive_behaviour=False,
    )
    if not possible:
        raise FileError(f"{name} is not {encoding or 'UTF-8 or GBK'} text: use --encoding")
    chosen = min(possible, key=lambda match: match.encoding != "utf_8")  # no file is that by chance
    if not encoding and not chosen.encoding.startswith("utf"):
        log.warning("%s is read as %s: if that is wrong, use --encoding", name, chosen.encoding)
    return str(chosen)


def _read_text(
    content: bytes, name: str, kind: type[Event] | None, encoding: str | None
) -> tuple[_Header, list[Row]]:
    text = _decode(content, name, encoding)
    headers = {
        separator: header
        for separator in ",\t;|"
        if (
            header := _find_header(
                list(islice(_split(text, separator), _HEADER_WITHIN)), name, kind
            )
        )
    }
    if not headers:
        raise _no_header(name, kind)
    separator = max(headers, key=lambda separator: headers[separator].known)
    try:
        return headers[separator], list(_split(text, separator, strict=True))
    except FileError as error:
        if separator != "\t":
            raise FileError(f"{name}, {error}") from None
        # Most programs write TSV with no quoting, where a quotation mark is just text.
        return headers[separator], list(_split(text, separator, quoted=False))


def _split(text: str, separator: str, strict: bool = False, quoted: bool = True) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=None),
        delimiter=separator,
        strict=strict,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise FileError(f"line {line}: a quotation mark is out of place ({error})") from None


def _find_header(rows: Sequence[Row], name: str, kind: type[Event] | None) -> _Header | None:
    """The row that names the most fields: a title above it may name one by chance."""
    # Erasing users is never guessed from a header.
    kinds = [kind] if kind else [each for each in KINDS.values() if each is not Forget]
    headers = [
        _Header(line, each, columns)
        for line, row in rows
        if len(row) <= 1_000
        for each in kinds
        if _suffices(each, columns := [column(cell, each) for cell in row])
    ]
    if not headers:
        return None
    best = max(headers, key=lambda header: header.known)
    rivals = [h.kind.kind() for h in headers if (h.line, h.known) == (best.line, best.known)]
    if len(rivals) > 1:
        raise FileError(f"{name} may hold {' or '.join(rivals)} events: say which with --kind")
    return best


def _required(kind: type[Event]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(kind) if field.required]


def _suffices(kind: type[Event], columns: list[Column]) -> bool:
    fields = {column.field for column in columns}
    if kind is Reading:
        return bool(fields & {*MEASUREMENTS}) or (
            "reading_id" in fields and bool(fields & {*OUTCOMES})
        )
    return fields >= {*_required(kind)}


def _no_header(name: str, kind: type[Event] | None) -> FileError:
    if kind is None:
        needs = "the columns of any kind of event (--kind shows which are missing)"
    elif kind is Reading:
        needs = f"one of the columns {', '.join(MEASUREMENTS)}"
    else:
        needs = f"the columns {', '.join(_required(kind))}"
    return FileError(f"{name} has no header row with {needs}")


def _check(header: _Header, name: str) -> None:
    where = f"{name}, line {header.line}"
    for each in header.columns:
        if each.doubt:
            raise FileError(f"{where}: column {each.header!r} {each.doubt}")
    kept = [
        each for each in header.columns if each.field or (header.kind is Reading and each.header)
    ]
    counts = Counter(each.field or attribute_name(each.header) for each in kept)
    if twice := [field for field, count in counts.items() if count > 1]:
        raise FileError(f"{where}: more than one column holds {twice[0]}: rename or remove one")
