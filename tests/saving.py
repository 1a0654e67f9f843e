"""Tables saved as people save them, and read back."""

import csv
import io

import openpyxl

from schemas.files import read_events
from schemas.options import TableOptions


def reader(folder):
    def read(content, name="table.csv", kind=None, **options):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [entry.event for entry in read_events(path, kind, TableOptions(**options))]

    return read


def as_text(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def as_workbook(formats=None, **sheets):
    """`formats` gives cells of the last sheet a number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(saved := io.BytesIO())
    return saved.getvalue()
