"""The parts of a table: a title, the header, a row of units, the body, and totals or notes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from schemas import units
from schemas.errors import FileError
from schemas.events import KINDS, MEASUREMENTS, NUMBERS, Event, Forget, Reading
from schemas.folding import fold
from schemas.headers import Column, column
from schemas.names import ATTRIBUTES, squeeze
from schemas.numbers import PLAIN, is_missing
from schemas.options import TableOptions

Row = tuple[int, list[str]]  # its line in the file, and its cells

HEADER_WITHIN = 30  # rows
_LABEL_WITHIN = 3  # cells
_TOTALS = r"(grand|sub|plot|overall)?(totals?|means?)|合计|总计|小计|共计|总和|总?平均[值数]?|均值"
# These label a summary too, but may as well be a class, a name or a code.
_CENTRES = r"sum|average|avg|median|min(imum)?|max(imum)?|最[大小]值|中位数"
_SPREADS = r"n|s[de]|std(dev)?|standard(deviation|error)|cv%?|count|range|标准[差误]|变异系数%?"
_TOTAL = re.compile(rf"({_TOTALS})({_TOTALS}|{_CENTRES}|{_SPREADS})?\d*")
_CENTRE, _SPREAD = re.compile(_CENTRES), re.compile(_SPREADS)
_NOTE = re.compile(
    r"(notes?|(data )?sources?|注|备注|说明|(数据|资料)?来源|(制表|填表|审核)人?) ?:|[*#] ?\D"
)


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


def split(header: Header, rows: list[Row], options: TableOptions) -> tuple[Header, Body, list[int]]:
    """The header with its units, the body, and the lines of totals and notes."""
    names = [each.header for each in header.columns]
    # The header comes again where two exports were joined.
    rows = [row for row in rows if row[0] > header.line and row[1] != names]
    if header.kind is Reading and rows and (under := _units(header, first := rows[0][1])):
        columns = [column(name, Reading, options, unit) for name, unit in under]
        header = Header(header.line, Reading, columns)
        rows = [row for row in rows if row[1] != first]
    foot = _foot(rows, header.kind is Reading)
    body, others = Body(rows[:foot]), {line for line, _ in rows[foot:]}
    if header.kind is Reading:
        others |= _subtotals(header, body)
    return header, Body([row for row in body.rows if row[0] not in others]), sorted(others)


def _units(header: Header, row: list[str]) -> list[tuple[str, str]] | None:
    """Each column's name and unit, if that is what the row holds."""
    if any(PLAIN.fullmatch(cell.replace(",", ".")) for cell in row):
        return None
    found, under = not any(cell.strip("-–—/") for cell in row), []
    for n, each in enumerate(header.columns):
        cell = row[n] if n < len(row) else ""
        # A header that is merged downwards stands in this row too.
        unit = "" if cell == each.header or is_missing(cell) else cell
        if each.field in NUMBERS or (each.field == ATTRIBUTES and len(unit) > 2):
            found = found or units.is_unit(unit)
        stated = each.unit and squeeze(each.header).endswith(squeeze(unit))
        under.append((each.header, "" if stated else unit))
    return under if found else None


def _foot(rows: list[Row], of_readings: bool) -> int:
    """Where the rows begin that end the table with figures about it, or with notes."""
    start = len(rows)
    for position in reversed(range(1, len(rows))):
        row = rows[position][1]
        filled = [cell for cell in row if not is_missing(cell)]
        words = [cell for cell in filled if any(map(str.isalpha, cell))]
        label = squeeze(words[0]) if words else ""
        first = bool(words) and words[0] == filled[0]
        only_figures = of_readings and first and len(words) == 1
        wordy = len(filled) == 1 or (of_readings and words == filled)
        if first and ((wordy and _NOTE.match(fold(words[0]))) or _TOTAL.fullmatch(label)):
            start = position
        elif only_figures and _CENTRE.fullmatch(label):
            if words[0] in Body(rows[:position]).cells(row.index(words[0])):
                break
            start = position
        elif not (only_figures and _SPREAD.fullmatch(label)):  # which counts only below the others
            break
    return start


def _subtotals(header: Header, body: Body) -> set[int]:
    lines: set[int] = set()
    for n in range(min(_LABEL_WITHIN, len(header.columns))):
        words = (cell for cell in set(body.cells(n)) if len(cell) < 16 and cell[0].isalpha())
        labels = {cell for cell in words if _TOTAL.fullmatch(squeeze(cell))}
        if labels and (n == 0 or header.columns[n].field != ATTRIBUTES):
            lines |= {line for line, row in body.rows if n < len(row) and row[n] in labels}
    return lines
