"""The parts of a table: a title, the header, a row of units, the body, and totals or notes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from schemas import summaries
from schemas.errors import FileError
from schemas.events import KINDS, MEASUREMENTS, Event, Forget, Reading
from schemas.headers import Column, column
from schemas.numbers import is_missing
from schemas.options import TableOptions
from schemas.summaries import Row
from schemas.tiers import with_row_above, with_row_under

HEADER_WITHIN = 30  # rows
_TIERS = 2  # rows above the header, and rows under it, that may belong to it


@dataclass(frozen=True)
class Header:
    line: int
    kind: type[Event]
    columns: list[Column]

    @property
    def known(self) -> int:
        return len({column.field for column in self.columns if column.is_field})


@dataclass(frozen=True)
class Body:
    """The rows that hold events."""

    rows: list[Row]

    def cells(self, n: int) -> Iterator[str]:
        """The filled ones of a column."""
        return (row[n] for _, row in self.rows if n < len(row) and row[n])

    def values(self, n: int) -> Iterator[str]:
        return (cell for cell in self.cells(n) if not is_missing(cell))


def find_header(
    rows: Sequence[Row], name: str, kind: type[Event] | None, options: TableOptions
) -> Header | None:
    """The row that names the most fields: a title above it may name one by chance."""
    # Erasing users is never guessed from a header.
    kinds = [kind] if kind else [each for each in KINDS.values() if each is not Forget]
    headers = [
        Header(line, each, columns)
        for line, row in rows[:HEADER_WITHIN]
        if len(row) <= 1_000
        for each in kinds
        if _suffices(each, columns := [column(cell, each, options) for cell in row])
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
        return bool(fields & {*MEASUREMENTS, "height_m"}) or fields >= {"reading_id", "crop"}
    return fields >= {*_required(kind)}


def no_header(name: str, kind: type[Event] | None) -> FileError:
    if kind is None:
        needs = "the columns of any kind of event (--kind shows which are missing)"
    elif kind is Reading:
        needs = f"one of the columns {', '.join(MEASUREMENTS)}"
    else:
        needs = f"the columns {', '.join(_required(kind))}"
    return FileError(f"{name} has no header row with {needs}: name yours with --column NAME=FIELD")


def split(header: Header, rows: list[Row], options: TableOptions) -> tuple[Header, Body, list[Row]]:
    """The header with its groups and units, the body, and the totals and notes."""
    columns = header.columns
    above = [row for line, row in rows[:HEADER_WITHIN] if line < header.line][-_TIERS:]
    # The header comes again where two exports were joined.
    names = [each.header for each in columns]
    rows = [row for row in rows if row[0] > header.line and row[1] != names]
    if header.kind is Reading:
        for _, first in rows[:_TIERS]:
            if (joined := with_row_under(columns, first, options)) is None:
                break
            columns, rows = joined, [row for row in rows if row[1] != first]
        for groups in reversed(above):
            columns = with_row_above(columns, groups, options)
        lines = summaries.among_readings(rows, columns)
    else:
        needed = {*_required(header.kind)} - {"title"}  # an item's may be empty
        places = {each.field: n for n, each in enumerate(columns) if each.field in needed}
        lines = summaries.among_events(rows, list(places.values()))
    body = Body([row for row in rows if row[0] not in lines])
    return Header(header.line, header.kind, columns), body, [row for row in rows if row[0] in lines]
