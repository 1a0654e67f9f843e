"""A table's cells as the JSON values of an event's fields."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from math import isinf
from typing import Any

from msgspec import inspect

from schemas import units
from schemas.dates import Dates
from schemas.events import OUTCOMES, SOIL_CLASSES, SOIL_NUMBERS, Event
from schemas.folding import fold
from schemas.headers import Column, attribute_name
from schemas.layout import Body
from schemas.names import ATTRIBUTES
from schemas.numbers import has_other_mark, is_missing, is_no_number, number, split_unit
from schemas.options import DecimalMark

DATES = ("timestamp", "start_date", "end_date")

_FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "是", "真"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n", "否", "假"), False),
}
_LABELS = {
    **_FLAGS,
    **dict.fromkeys(("same", "duplicate", "相同", "重复"), True),
    **dict.fromkeys(("different", "不同", "不相同", "不重复"), False),
}
_OF_A_TREE = {"dbh_cm", "species", *OUTCOMES}

Parser = Callable[[str], Any]  # returns None for a missing value


def _flag(words: dict[str, bool], cell: str) -> bool:
    if (flag := words.get(fold(cell))) is None:
        raise ValueError(f"is {cell[:40]!r}: write 1 or 0")
    return flag


def measurement(column: Column, mark: DecimalMark | None, cell: str) -> float | None:
    """In the field's unit. A unit in the cell overrules the column's."""
    value, factor = number(cell, mark), column.factor
    if value is None or value < 0:
        if is_no_number(cell):
            return None
        digits, unit = split_unit(cell)
        if unit and (scale := units.factor(column.field or "", unit)):
            may_be_total = column.field in units.NUTRIENTS and scale >= units.UNIT_OF_TOTALS
            if not may_be_total or scale == factor:
                value, factor = number(digits, mark), scale
    if value is None or factor is None or isinf(value):
        raise ValueError(f"is {cell[:40]!r}, which is not a number")
    if value == 0 and column.field == "height_m":  # how a tally marks a tree that was not measured
        return None
    return value if factor == 1 else float(f"{value * factor:.12g}")


def _attribute(among_numbers: Callable[[], bool], mark: DecimalMark | None, cell: str) -> Any:
    if mark != "," and len(cell) < 30 and cell.replace(".", "", 1).isdecimal():
        return float(cell)  # most cells, at a third of the cost
    value = number(cell.removesuffix("%").rstrip(), mark)
    if is_missing(cell) or (is_no_number(cell) and among_numbers()):  # `ND` is a state, too
        return None
    if value is None or abs(value) >= 1e30 or has_other_mark(cell, mark):
        return str(cell)
    return value


def _optional(parse: Parser, cell: str) -> Any:
    return None if is_missing(cell) else parse(cell)


class RowReader:
    """Turns a row into an event's fields, each cell by the type that its field declares."""

    def __init__(
        self,
        kind: type[Event],
        columns: Sequence[Column],
        body: Body,
        marks: Sequence[DecimalMark | None],  # of each column
        dates: Dates,
    ) -> None:
        declared = inspect.type_info(kind)
        assert isinstance(declared, inspect.StructType)
        fields = {field.name: field for field in declared.fields}
        self._type, self._width, self._dates = kind.kind(), len(columns), dates
        self._fields = [
            (n, each, field.name, field.required, self._parser(each, field, marks[n]))
            for n, each in enumerate(columns)
            if each.is_field and (field := fields[each.field or ""])
        ]
        self._attributes = [
            (n, each, attribute_name(each.title), _attribute_parser(body, n, marks[n]))
            for n, each in enumerate(columns)
            if each.field == ATTRIBUTES
        ]
        held = {each.field for each in columns}
        self._is_tally = "dbh_cm" in held and held.isdisjoint(SOIL_NUMBERS + SOIL_CLASSES)

    def __call__(self, row: list[str]) -> dict[str, Any]:
        if len(row) != self._width:
            if any(row[self._width :]):
                raise ValueError(f"the row has {len(row)} cells but the header {self._width}")
            row = row + [""] * (self._width - len(row))
        fields: dict[str, Any] = {"type": self._type}
        attributes = {}
        try:
            for n, column, name, required, parse in self._fields:  # noqa: B007
                if (row[n] or required) and (value := parse(row[n])) is not None:
                    fields[name] = value
            for n, column, name, parse in self._attributes:  # noqa: B007
                if row[n] and (value := parse(row[n])) is not None:
                    attributes[name] = value
        except ValueError as error:
            raise ValueError(f"`{column.header}` {error}") from None
        if self._is_tally and _OF_A_TREE.isdisjoint(fields):
            raise ValueError("the row records no tree: it has no diameter, height or species")
        if attributes:
            fields[ATTRIBUTES] = attributes
        return fields

    def _parser(self, column: Column, field: inspect.Field, mark: DecimalMark | None) -> Parser:
        parse: Parser = self._dates if field.name in DATES else str
        match field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type:
            case inspect.FloatType():
                return partial(measurement, column, mark)
            case inspect.BoolType():
                parse = partial(_flag, _FLAGS)
            case inspect.LiteralType():
                return lambda cell: int(_flag(_LABELS, cell))
            case inspect.VarTupleType():
                parse = partial(str.split, sep="|")
        # `NA` or `null` may be a user's name, and an erasure must find what that user wrote.
        return parse if field.required or field.name == "user_id" else partial(_optional, parse)


def _attribute_parser(body: Body, n: int, mark: DecimalMark | None) -> Parser:
    @cache
    def numeric() -> bool:
        """Whether the column holds mostly numbers. That is seldom asked, so it is found late."""
        cells = [cell for cell in set(body.cells(n)) if not is_no_number(cell)]
        return 2 * sum(number(split_unit(cell)[0], ".") is not None for cell in cells) >= len(cells)

    # Classes repeat, and are the slowest to tell from numbers.
    return lru_cache(maxsize=256, typed=True)(partial(_attribute, numeric, mark))
