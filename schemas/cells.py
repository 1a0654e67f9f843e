"""A table's cells as the JSON values of an event's fields."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import inspect

from schemas.events import Event, Reading
from schemas.headers import Column, attribute_name

_DAY_NUMBER = re.compile(r"[3-5]\d{4}[.,]\d+")  # a time of day in 1982 to 2064
_MISSING = {"", ".", "-", "--", "—", "na", "n/a", "#n/a", "nan", "null"}
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "是"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "否"), False),
}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand or about one
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the table's unambiguous numbers use, if they agree on one."""
    marks = {
        found[1] for cell in cells if (found := _DECIMAL.fullmatch(cell))
        if not _EITHER.fullmatch(cell)
    }  # fmt: skip
    return marks.pop() if len(marks) == 1 else None


def _number(cell: str, mark: str | None) -> float | None:
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if text.startswith("<"):  # below detection: half the limit is the usual stand-in
        limit = _number(text.lstrip("< "), mark)
        return None if limit is None else limit / 2
    either = _EITHER.fullmatch(text)
    if either and mark is None and "," in text:
        raise ValueError(f"is {cell!r}, where the comma may mark decimals or thousands")
    if (grouped := _GROUPED.fullmatch(text)) and not (either and grouped[1] == (mark or ".")):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def _flag(cell: str) -> bool:
    if (flag := _FLAGS.get(unicodedata.normalize("NFKC", cell).casefold())) is None:
        raise ValueError(f"is {cell[:40]!r}: write 1 or 0")
    return flag


def _time(cell: str) -> str:
    if _DAY_NUMBER.fullmatch(cell):
        raise ValueError(f"is {cell}, a spreadsheet's day number: format the column as a date")
    return cell


class RowReader:
    """Turns a row into an event's fields, each cell by the type that its field declares."""

    def __init__(self, kind: type[Event], columns: Sequence[Column], mark: str | None) -> None:
        declared = inspect.type_info(kind)
        assert isinstance(declared, inspect.StructType)
        self._kind, self._columns, self._mark = kind, columns, mark
        types = {field.name: field.type for field in declared.fields}
        self._parsers = [self._parser(column, types.get(column.field or "")) for column in columns]
        self._required = {field.name for field in declared.fields if field.required}

    def __call__(self, row: Sequence[str]) -> dict[str, Any]:
        if any(row[len(self._columns) :]):
            raise ValueError(f"the row has {len(row)} cells but the header {len(self._columns)}")
        fields: dict[str, Any] = {"type": self._kind.kind()}
        for column, parse, cell in zip(self._columns, self._parsers, row, strict=False):
            if parse is None or not (cell or column.field in self._required):
                continue
            if self._kind is Reading and cell.casefold() in _MISSING:
                continue
            try:
                value = parse(cell)
            except ValueError as error:
                raise ValueError(f"`{column.header}` {error}") from None
            if column.field in (None, "attributes"):
                fields.setdefault("attributes", {})[attribute_name(column.header)] = value
            else:
                fields[column.field or ""] = value
        return fields

    def _parser(self, column: Column, declared: inspect.Type | None) -> Callable[[str], Any] | None:
        first = declared.types[0] if isinstance(declared, inspect.UnionType) else declared
        match first:
            case None | inspect.DictType():
                return self._attribute if self._kind is Reading and column.header else None
            case inspect.FloatType():
                return lambda cell: self._measurement(cell, column.factor)
            case inspect.BoolType():
                return _flag
            case inspect.LiteralType():
                return lambda cell: int(_flag(cell))
            case inspect.VarTupleType():
                return lambda cell: cell.split("|")
            case _ if column.field == "timestamp":
                return _time
            case _ if column.field in ("start_date", "end_date"):
                return lambda cell: "" if cell.casefold() in _MISSING else cell
        return str

    def _measurement(self, cell: str, factor: float) -> float:
        number = _number(cell, self._mark)
        if number is None or abs(number) == float("inf"):
            raise ValueError(f"is {cell[:40]!r}, which is not a number")
        return number if factor == 1 else float(f"{number * factor:.12g}")

    def _attribute(self, cell: str) -> float | str:
        number = _number(cell, self._mark)
        return number if number is not None and abs(number) < 1e30 else cell
