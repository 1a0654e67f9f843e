"""Tables written for a spreadsheet to open. No text in them becomes a formula."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from agristream.answer_columns import Value, Written
from schemas.errors import FileError
from schemas.events import NUMBERS
from schemas.formulas import guard
from schemas.names import ATTRIBUTES
from schemas.numbers import Numeral, number
from schemas.tables import Table
from schemas.workbooks import MARK_PROPERTY

_SHEET_ROWS, _CELL_CHARACTERS = 2**20, 2**15 - 1
# A spreadsheet drops leading zeros and all digits after the 15th, so such cells stay text.
_FIGURE = re.compile(r"[+-]?(?!0\d)\d[\d.,]{0,14}([eE][+-]\d\d?)?%?")
_SHORTEST = re.compile(r"(?!-0$)-?(0|[1-9]\d*)(\.\d*[1-9])?")  # as a sheet shows a number
_COUNT = re.compile(r"0|-?[1-9]\d{0,10}")
_DATE = re.compile(r"(19[1-9]|2\d\d)\d-\d\d-\d\d( \d\d:\d\d:\d\d)?")
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_FORMATS = {"%": "0.0##%", "date": "yyyy-mm-dd", "time": "yyyy-mm-dd hh:mm:ss"}


def table_writer(path: Path) -> Callable[[IO[bytes], Table, Iterable[Written]], None]:
    writer = {".csv": _write_csv, ".xlsx": _write_xlsx}.get(path.suffix.lower())
    if writer is None:
        raise FileError(f"cannot write {path.name}: --output must end in .csv or .xlsx")
    return writer


def _write_csv(file: IO[bytes], table: Table, rows: Iterable[Written]) -> None:
    """With the table's own decimal mark, and the separator that goes with it."""
    commas = "," in table.marks

    def text(value: Value) -> str:
        if value is None or (isinstance(value, str) and type(value) is not Numeral):
            return guard(value or "")
        return str(value).replace(".", "," if commas else ".")

    # Without the byte-order mark, Excel reads it in the computer's own code page.
    stream = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    writer = csv.writer(stream, delimiter=";" if commas or table.separator == ";" else ",")
    for row in rows:
        writer.writerow(map(text, (*(cell for _, cell in row.own), *row.added, *row.surplus)))
    stream.detach()


def _write_xlsx(file: IO[bytes], table: Table, rows: Iterable[Written]) -> None:
    import xlsxwriter

    if len(table.rows) > _SHEET_ROWS:
        raise FileError(f"a sheet holds {_SHEET_ROWS:,} rows, and {table.name} has more: use .csv")
    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        if mark := "," if "," in table.marks else table.mark:
            book.set_custom_property(MARK_PROPERTY, mark)
        sheet = book.add_worksheet()
        sheet.set_column(0, len(table.header.columns) + 20, 19)  # a narrower date shows as ###
        formats = {name: book.add_format({"num_format": code}) for name, code in _FORMATS.items()}
        for y, row in enumerate(rows):
            own = [_typed(table, n, cell) if row.is_body else (cell, "") for n, cell in row.own]
            others = [(value, "") for value in (*row.added, *row.surplus)]
            for x, (value, shown) in enumerate(own + others):
                if not isinstance(value, str):
                    sheet.write(y, x, value, formats.get(shown))
                elif value and sheet.write_string(y, x, str(value)):
                    raise FileError(
                        f"row {y + 1} does not fit a sheet, whose cells hold "
                        f"{_CELL_CHARACTERS:,} characters: use .csv"
                    )


def _typed(table: Table, n: int, cell: str) -> tuple[Any, str]:
    """A number or a date as such, with its format. What would change by that stays text."""
    if type(cell) is Numeral or _COUNT.fullmatch(cell):
        return float(cell), ""
    field, mark, digits = table.header.columns[n].field, table.marks[n], cell.removesuffix("%")
    # A further column may hold codes and lists: variety `3.10`, depths `1,2`.
    pointed = digits.translate(_SWAPPED_MARKS) if mark == "," else digits
    numeric = field in NUMBERS or (field in (ATTRIBUTES, None) and _SHORTEST.fullmatch(pointed))
    with suppress(ValueError):
        if numeric and _FIGURE.fullmatch(cell) and (value := number(digits, mark)) is not None:
            return (value / 100, "%") if cell.endswith("%") else (value, "")
        if found := _DATE.fullmatch(cell):
            return datetime.fromisoformat(cell), "time" if found[2] else "date"
    return cell, ""
