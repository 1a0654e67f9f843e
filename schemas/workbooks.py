"""The cells of a workbook, as text."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from schemas.errors import FileError

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED_BYTES = 2**30
MAX_CELLS = 30_000_000

Row = tuple[int, list[str]]  # its line in the file, and its cells

_FILLED_CELL = re.compile(rb"""c\s[^<>]{0,200}?\br=["']([A-Za-z]+)(\d{1,9})["'][^<>]*+(?<!/)>""")
_CHUNK, _OVERLAP = 2**22, 1_000


def sheets(content: bytes, name: str) -> Iterator[tuple[str, list[Row]]]:
    """Each sheet's title and rows."""
    try:
        if content.startswith(WORKBOOK_STARTS[0]):
            _check_size(zipfile.ZipFile(io.BytesIO(content)), name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for title in workbook.sheet_names:
            yield title, _rows(workbook.get_sheet_by_name(title, load_merged_cells=True))
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise FileError(f"{name} is not a workbook that can be opened: {error}") from None


def _check_size(archive: zipfile.ZipFile, name: str) -> None:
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
        if _column_number(last) * height > MAX_CELLS:
            raise FileError(
                f"{name} has a sheet that reaches to column {last[:9].decode()} and row {height}, "
                f"which is over {MAX_CELLS:,} cells: delete stray cells, or save it as CSV"
            )


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(letters.upper()[:-9:-1]))


def _rows(sheet: CalamineSheet) -> list[Row]:
    cells = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged downwards, such as a plot's name, holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return [row for row in enumerate(cells, 1) if any(row[1])]


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
