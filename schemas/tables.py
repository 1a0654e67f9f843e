"""Events from a table: CSV, TSV or a workbook, as people save them."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import msgspec

from schemas.cells import DATES, RowReader
from schemas.columns import remarks, settle
from schemas.dates import Dates, UnclearDates
from schemas.decoding import Decoder, Entry, refuse
from schemas.delimited import Finder, read_text
from schemas.errors import FileError
from schemas.events import NUMBERS, Event, Reading
from schemas.formulas import unguard
from schemas.headers import Column, is_answer
from schemas.identity import ReadingIds
from schemas.layout import Body, Header, find_header, no_header, split
from schemas.names import ATTRIBUTES, SAMPLE, Match
from schemas.numbers import decimal_mark, has_other_mark, is_missing
from schemas.options import DecimalMark, TableOptions, option
from schemas.plausibility import oddities
from schemas.plots import PlotIds
from schemas.results import Origin
from schemas.summaries import Row, labelled
from schemas.workbooks import WORKBOOK_STARTS, Workbook

MAX_TABLE_BYTES = 256 * 2**20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    name: str
    rows: list[Row]  # all that are not empty, from the title to the notes
    separator: str | None  # None in a workbook
    header: Header
    body: Body
    summaries: list[Row]  # totals and notes
    mark: DecimalMark | None
    marks: list[DecimalMark | None]  # of each column: the table's, or else its own
    dates: Dates
    plots: PlotIds

    def entries(self) -> Iterator[Entry]:
        """One for each row of the body. A bad one comes as a dead letter."""
        kind, columns = self.header.kind, self.header.columns
        read_row = RowReader(kind, columns, self.body, self.marks, self.dates)
        decode, ids = Decoder([kind], kind), ReadingIds()
        samples = [n for n, each in enumerate(columns) if each.field == SAMPLE]
        for line, row in self.body.rows:
            origin = Origin(file=self.name, line=line)
            try:
                fields = read_row(row)
                if "plot_id" in fields:
                    fields["plot_id"] = self.plots(fields["plot_id"], row)
                entry = decode(msgspec.json.encode(fields), origin)
            except ValueError as error:
                entry = self._refused(str(error), row, origin)
            sample = [row[n] for n in samples if n < len(row) and not is_missing(row[n])]
            yield ids.name(entry, "/".join(sample))

    def left_out(self) -> Iterator[Entry]:
        """The totals and notes as dead letters, so that one taken for such in error is kept."""
        for line, row in self.summaries:
            origin = Origin(file=self.name, line=line)
            yield self._refused("the row is a total or a note", row, origin)

    def _refused(self, reason: str, row: list[str], origin: Origin) -> Entry:
        # An erasure finds a refused row by these two names.
        keys = [
            c.field if c.field in ("user_id", "timestamp") else c.title for c in self.header.columns
        ]
        labels = keys + [f"column {n + 1}" for n in range(len(keys), len(row))]
        payload = msgspec.json.encode(dict(zip(map(str, labels), map(str, row), strict=False)))
        return Entry(refuse(reason, payload, origin), payload, origin)


def read_table(content: bytes, name: str, kind: type[Event] | None, options: TableOptions) -> Table:
    """Whatever is unclear about the table as a whole is refused here, before any row is read."""
    if len(content) > MAX_TABLE_BYTES:
        raise FileError(
            f"{name} holds more than {MAX_TABLE_BYTES >> 20} MiB: split it, or use an event log"
        )
    find = partial(find_header, name=name, kind=kind, options=options)
    found: tuple[Header, list[Row], str | None] | None
    mark = options.decimal
    if content.startswith(WORKBOOK_STARTS):
        workbook = Workbook(content, name, options.max_cells)
        found, mark = _read_workbook(workbook, name, options.sheet, find), mark or workbook.mark
    else:
        found = read_text(content, name, options.encoding, find)
    if found is None:
        raise no_header(name, kind)
    header, rows, separator = found
    if any(is_answer(each.header) for each in header.columns):
        rows = [(line, _as_given(row, separator)) for line, row in rows]
        header = find(rows) or header
    header, body, totals = split(header, rows, options)
    try:
        columns = settle(header, body, options)
        mark = mark or _decimal_mark(columns, body, separator)
        dates = _dates(columns, body, options)
        odd = oddities(columns, body, mark)
        if any(each.refuses for each in odd):
            raise ValueError("; ".join(each.message for each in odd))
        told = [*_repeated_ids(columns, body), *remarks(columns, body, options)]
    except ValueError as error:
        raise FileError(f"{name}, line {header.line}: {error}") from None
    marks = [mark or _own_mark(each, body, n, separator) for n, each in enumerate(columns)]
    plots = PlotIds(columns, options.plot_prefix)
    told += [*_unread_decimals(columns, body, marks), *plots.remarks(body)]
    if totals:
        told.append(f"totals or notes are left out ({_lines(totals)})")
    if header.kind is Reading and (kept := labelled(body.rows, columns)):
        told.append(f"rows labelled like totals are read, as they hold other text ({_lines(kept)})")
    for remark in (*told, *(each.message for each in odd)):
        log.warning("%s: %s", name, remark)
    header = replace(header, columns=columns)
    return Table(name, rows, separator, header, body, totals, mark, marks, dates, plots)


def _lines(rows: list[Row]) -> str:
    return "line " + ", ".join(str(line) for line, _ in rows[:10]) + (", …" if rows[10:] else "")


def _as_given(row: list[str], separator: str | None) -> list[str]:
    """A row of `score`'s output, without the guards of a CSV and the padding of a sheet."""
    last = max(n for n, cell in enumerate(row) if cell)
    return list(map(unguard, row)) if separator else row[: last + 1]


def _read_workbook(
    workbook: Workbook, name: str, sheet: str | None, find: Finder
) -> tuple[Header, list[Row], None] | None:
    found = {
        title: (header, rows, None)
        for title in workbook.titles(sheet)
        if (header := find(rows := workbook.rows(title)))
    }
    if len(found) > 1:
        raise FileError(
            f"{name} has events on several sheets ({', '.join(found)}): choose one with --sheet"
        )
    return next(iter(found.values()), None)


def _decimal_mark(columns: list[Column], body: Body, separator: str | None) -> DecimalMark | None:
    def mark(*fields: str) -> DecimalMark | None:
        places = (n for n, each in enumerate(columns) if each.field in fields)
        return decimal_mark(chain.from_iterable(map(body.cells, places)))

    # A further column may hold a list such as `1,2`, so it counts only beside semicolons.
    return mark(*NUMBERS) or (mark(*NUMBERS, ATTRIBUTES) if separator == ";" else None)


def _own_mark(column: Column, body: Body, n: int, separator: str | None) -> DecimalMark | None:
    """Beside commas or in a workbook, a further column's `1,2` is more likely a list."""
    if column.field not in (ATTRIBUTES, None):
        return None
    mark = decimal_mark(body.cells(n))
    return None if mark == "," and separator in (",", None) else mark


def _unread_decimals(
    columns: list[Column], body: Body, marks: list[DecimalMark | None]
) -> Iterator[str]:
    for n, each in enumerate(columns):
        cells = set(body.cells(n) if each.field == ATTRIBUTES else ()) - {".", ","}
        if cell := min((cell for cell in cells if has_other_mark(cell, marks[n])), default=""):
            yield (
                f"{each.title!r} has cells such as {cell[:40]!r} that are kept as text, since the "
                f"decimal mark is taken to be {marks[n] or '.'!r} (see --decimal)"
            )


def _dates(columns: list[Column], body: Body, options: TableOptions) -> Dates:
    dated = {n: each.header for n, each in enumerate(columns) if each.field in DATES}
    try:
        return Dates(set(chain.from_iterable(map(body.values, dated))), options.dates)
    except ValueError as error:
        said = f"column {' or '.join(map(repr, dated.values()))} {error}"
        if isinstance(error, UnclearDates) and columns[n := min(dated)].match is Match.LOOSE:
            said += f", or do without them with {option('ignore', dated[n])}"
        raise ValueError(said) from None


def _repeated_ids(columns: list[Column], body: Body) -> Iterator[str]:
    for n, each in enumerate(columns):
        counts = Counter(body.values(n) if each.field == "reading_id" else ())
        if counts.total() > len(counts):
            example, count = counts.most_common(1)[0]
            said = f"{count:,} rows have {example[:40]!r} in {each.header!r}"
            if each.match is Match.GIVEN:
                raise ValueError(f"{said}, and would replace each other: it cannot be reading_id")
            yield f"{said}; when stored, a later row replaces an earlier one of its id"
