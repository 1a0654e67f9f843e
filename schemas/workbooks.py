"""The cells of a workbook, as text."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from schemas.errors import FileError
from schemas.folding import fold
from schemas.numbers import Numeral
from schemas.options import DecimalMark
from schemas.summaries import Row

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED_BYTES = 2**30
MARK_PROPERTY = "agristream_decimal"  # of `score`'s output: the mark in the cells that are text

_UNREADABLE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError),
    *(LookupError, SyntaxError, TypeError, ValueError),  # openpyxl has no errors of its own
)
_STYLES, _PROPERTIES = "xl/styles.xml", "docProps/custom.xml"
_MARK = re.compile(rf'name="{MARK_PROPERTY}"[^<>]*>\s*<[^<>]*>([.,])<'.encode())
_TELLING_FORMAT = re.compile(rb'numFmtId="(9|10)"|formatCode="([^"]{0,99}%|00+")')
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
_FILLED_CELL = re.compile(rb"""c\s[^<>]{0,200}?\br=["']([A-Za-z]+)(\d{1,9})["'][^<>]*+(?<!/)>""")
_CHUNK, _OVERLAP = 2**22, 1_000


class Workbook:
    def __init__(self, content: bytes, name: str, max_cells: int) -> None:
        self._content, self._name = content, name
        self._formatted = False
        self.mark: DecimalMark | None = None
        with self._opening():
            if content.startswith(WORKBOOK_STARTS[0]):
                archive = zipfile.ZipFile(io.BytesIO(content))
                _check_size(archive, name, max_cells)
                styles = archive.read(_STYLES) if _STYLES in archive.namelist() else b""
                self._formatted = bool(_TELLING_FORMAT.search(styles))
                if _PROPERTIES in archive.namelist() and (
                    found := _MARK.search(archive.read(_PROPERTIES))
                ):
                    self.mark = "," if found[1] == b"," else "."
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))

    def titles(self, chosen: str | None) -> list[str]:
        """Of the sheet that is chosen by title or number, or else of all that are not hidden."""
        sheets = self._book.sheets_metadata
        if chosen is None:
            return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        titles = [each.name for each in sheets]
        named = {str(n): title for n, title in enumerate(titles, 1)}
        named |= {fold(title.strip()): title for title in titles}
        if (title := named.get(fold(chosen.strip()))) is None:
            raise FileError(f"{self._name} has no sheet {chosen!r}, only {', '.join(titles)}")
        return [title]

    def rows(self, title: str) -> list[Row]:
        with self._opening():
            sheet = self._book.get_sheet_by_name(title, load_merged_cells=True)
            cells = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            if self._formatted and cells:
                self._apply_formats(title, cells)
        # A cell that is merged downwards, such as a plot's name, holds for each of its rows.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for row in cells[top + 1 : bottom + 1]:
                row[left : left + 1] = cells[top][left : left + 1]
        return [row for row in enumerate(cells, 1) if any(row[1])]

    def _apply_formats(self, title: str, cells: list[list[str]]) -> None:
        """A cell that shows 2.9% holds 0.029, and one that shows 007 holds 7.

        Calamine does not tell formats. openpyxl does, but is too slow to read every workbook.
        """
        import openpyxl

        with warnings.catch_warnings(action="ignore"):  # of features that it would not save
            book = openpyxl.load_workbook(io.BytesIO(self._content), read_only=True, data_only=True)
            formatted = book[title].iter_rows(max_row=len(cells), max_col=len(cells[0]))
            for row, styled in zip(cells, formatted, strict=False):
                for n, cell in enumerate(styled):
                    if type(cell.value) in (int, float):
                        row[n] = _as_shown(cell.value, cell.number_format) or row[n]

    @contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE as error:
            raise FileError(f"{self._name} is not a workbook that can be opened: {error}") from None


def _check_size(archive: zipfile.ZipFile, name: str, max_cells: int) -> None:
    """The reader holds all that it unpacks, and every cell up to the farthest filled one."""
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise FileError(
            f"{name} unpacks to more than {MAX_UNPACKED_BYTES >> 20:,} MiB: save it as CSV"
        )
    for part in archive.infolist():
        columns, height, text = {b"A"}, 0, b""
        with archive.open(part) as file:  # which fails if the part is larger than it says
            while chunk := file.read(_CHUNK):
                text = text[-_OVERLAP:] + chunk
                if cells := _FILLED_CELL.findall(text):
                    letters, rows = zip(*cells, strict=True)
                    columns.update(letters)
                    height = max(height, *map(int, set(rows)))
        last = max(columns, key=_column_number)
        if _column_number(last) * height > max_cells:
            raise FileError(
                f"{name} has a sheet that reaches to column {last[:9].decode()} and row {height}, "
                f"which is over {max_cells:,} cells: delete stray cells, or save it as CSV"
            )


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(letters.upper()[:-9:-1]))


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else Numeral(cell)
    return str(cell).strip()


def _as_shown(value: float, number_format: str) -> str | None:
    if "%" in _LITERAL.sub("", number_format):
        shown = f"{value * 100:.12g}"
        # A fourth decimal keeps the point from being taken for a mark of thousands.
        return f"{shown}0%" if len(shown.partition(".")[2]) == 3 else f"{shown}%"
    if not number_format.strip("0") and value == int(value):
        return f"{int(value):0{len(number_format)}}"
    return None
