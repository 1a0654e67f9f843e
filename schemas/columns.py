"""A table's columns, settled against each other, the cells under them and the user's options.

What cannot be settled is a ValueError that names the option which would.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from schemas import units
from schemas.dates import Dates, UnclearDates
from schemas.events import MEASUREMENTS, NUMBERS, OUTCOMES, SOIL_NUMBERS, Reading
from schemas.headers import Column, attribute_name, is_ignored, same_name
from schemas.layout import Body, Header
from schemas.names import ATTRIBUTES, SAMPLE, Match, squeeze
from schemas.numbers import is_no_number, split_unit
from schemas.options import TableOptions, option

_LISTED = 12
_DIAMETER = re.compile("dbh|diam|girth|gbh|circumference|径|胸围")


def settle(header: Header, body: Body, options: TableOptions) -> list[Column]:
    _check_options(header, options)
    columns = header.columns
    if header.kind is Reading:
        columns = [
            each if _is_meant(each, header, body, n, options) else each.as_further(Reading)
            for n, each in enumerate(columns)
        ]
    columns = _one_for_each_field(replace(header, columns=columns), body)
    doubts = [
        f"column {each.title!r} {doubt}"
        for n, each in enumerate(columns)
        if (doubt := _doubt(each, body, n))
    ]
    if header.kind is Reading:
        doubts += _without_diameter(columns)
    if doubts:
        raise ValueError("; ".join(doubts))
    return columns


def _check_options(header: Header, options: TableOptions) -> None:
    """An option that is misspelt must not pass for one that was followed."""
    held = {each.field for each in header.columns if each.is_field}
    for name in (*options.columns, *options.ignored, *options.units.keys() - held):
        if not any(same_name(each.header, name) for each in header.columns):
            names = ", ".join(each.header for each in header.columns[:40] if each.header)
            raise ValueError(f"an option names {name!r}, but the columns are {names}")
    fields = header.kind.__struct_fields__
    for name, field in options.columns.items():
        if field not in fields:
            raise ValueError(f"{option('column', name, field)} names none of {', '.join(fields)}")
    measured = [each for each in header.columns if each.unit_given]
    for name, unit in options.units.items():
        if not any(same_name(each.header, name) or each.field == name for each in measured):
            raise ValueError(
                f"{option('unit', name, unit)} is for a column that holds one of "
                f"{', '.join(units.USUAL_UNITS)}: say which with {option('column', name, 'FIELD')}"
            )


def _is_meant(column: Column, header: Header, body: Body, n: int, options: TableOptions) -> bool:
    """Some names stand for a reading's field only in the right company."""
    others = {each.field for each in header.columns if each is not column}
    if column.match is Match.GIVEN or column.unit_given:
        return True
    if squeeze(column.title) == "n":  # to a forester, the number of stems
        return "dbh_cm" not in others or not others.isdisjoint(SOIL_NUMBERS)
    if column.match is not Match.LOOSE:
        return True
    if column.field in ("dbh_cm", "height_m", "species"):
        return bool(others & ({"dbh_cm", "height_m", "species"} - {column.field}))
    if column.field == SAMPLE:
        return "reading_id" not in others
    return column.field != "timestamp" or _holds_dates(set(body.values(n)), options)


def _holds_dates(cells: set[str], options: TableOptions) -> bool:
    if options.dates:
        return True
    try:
        dates = Dates(cells, None)
        return not any(len(dates(cell)) < len("20260531") for cell in cells)
    except ValueError as error:
        return isinstance(error, UnclearDates)


def _one_for_each_field(header: Header, body: Body) -> list[Column]:
    columns = list(header.columns)
    rivals = defaultdict(list)
    for n, each in enumerate(columns):
        if each.is_field:
            rivals[each.field].append(n)
    for field, places in rivals.items():
        claims = {n: _claim(columns[n], body, n) for n in places}
        best = max(claims.values())
        first, *tied = (n for n in places if claims[n] == best)
        if field in NUMBERS and _complementary([first, *tied], body):
            places = [n for n in places if n not in tied]
        elif tied and any(body.values(first)):
            chosen, other = columns[first].header, columns[tied[0]].header
            settles = f"choose one, as in {option('column', chosen, field)}"
            if columns[first].match is Match.GIVEN:
                settles = "give --column for one of them only"
            raise ValueError(
                f"more than one column holds {field} ({chosen!r}, {other!r}): "
                + ("rename one" if same_name(chosen, other) else settles)
            )
        for n in (n for n in places if n != first):
            # As an attribute, a second copy of an outcome would give the answer away.
            unread = field in (*OUTCOMES, "dbh_cm")
            columns[n] = Column(columns[n].header) if unread else columns[n].as_further(header.kind)
    names = Counter(attribute_name(each.title) for each in columns if each.field == ATTRIBUTES)
    for name in (name for name, count in names.items() if count > 1):
        raise ValueError(f"more than one column holds {name}: rename one, or --ignore them")
    return columns


def _complementary(places: list[int], body: Body) -> bool:
    """No row fills two of them, as where a lab tests some soils by Olsen and others by Bray."""
    return len(places) == 1 or all(
        sum(n < len(row) and not is_no_number(row[n]) for n in places) < 2 for _, row in body.rows
    )


def _claim(column: Column, body: Body, n: int) -> tuple[bool, bool, bool, int]:
    filled = next(body.values(n), None) is not None
    return column.match is Match.GIVEN, filled, column.doubt is None, column.match or 0


def _doubt(column: Column, body: Body, n: int) -> str | None:
    if column.factor is not None and column.doubt is None:
        return None
    cells = (cell for cell in body.cells(n) if not is_no_number(cell))
    if column.doubt:
        return column.doubt if any(cells) else None
    field = column.field or ""
    if field not in units.NUTRIENTS:
        cells = (cell for cell in cells if not units.factor(field, split_unit(cell)[1]))
    if not any(cells):
        return None
    usual = ", ".join(units.USUAL_UNITS[field])
    return f"has no unit: add {option('unit', column.header, 'UNIT')} ({usual})"


def _without_diameter(columns: list[Column]) -> Iterator[str]:
    """Heights whose diameters went unrecognised would load, and teach nothing."""
    fields = {each.field: each for each in columns}
    if "dbh_cm" in fields:
        return
    further = (each.header for each in columns if each.field == ATTRIBUTES)
    likely = next((name for name in further if _DIAMETER.search(squeeze(name))), None)
    mend = "name the diameters with " + " ".join(
        option(name, likely or "NAME", value)
        for name, value in (("column", "dbh_cm"), ("unit", "UNIT"))
    )
    measured = not fields.keys().isdisjoint(MEASUREMENTS)
    if height := fields.get("height_m"):
        follows = "reading_id" in fields or (measured and height.match is not Match.USUAL)
        if not follows or (likely and height.match is not Match.GIVEN):
            otherwise = option("column", height.header, "attribute")
            yield f"column {height.header!r} has no diameters beside it: {mend}, or add {otherwise}"
    elif not measured and not fields.keys() >= {"reading_id", "crop"}:
        yield f"no column holds one of {', '.join(MEASUREMENTS)}: name it with --column NAME=FIELD"


def remarks(columns: list[Column], body: Body, options: TableOptions) -> Iterator[str]:
    """What was decided about the columns that a user might not expect."""
    unread = []
    for n, each in enumerate(columns):
        if each.field == SAMPLE:
            yield (
                f"{each.header!r} may repeat in other rows or files, so it only begins a reading's "
                f"id; if it never does, add {option('column', each.header, 'reading_id')}"
            )
        elif each.match is Match.LOOSE and squeeze(each.header) != each.field:
            yield f"{each.header!r} is read as {each.field}"
        elif each.field == "height_m" and (zeros := sum(map(_is_zero, body.cells(n)))):
            yield f"{each.header!r} is 0 for {zeros:,} of the trees, which is read as not measured"
        elif each.field is None and not is_ignored(each.header, options) and any(body.cells(n)):
            unread.append(repr(each.header) if each.header else f"column {n + 1}")
    if unread:
        yield f"not read: {_listed(unread)}"
    for field in NUMBERS:
        if (shared := [repr(each.header) for each in columns if each.field == field])[1:]:
            yield f"{field} is taken from whichever is filled of {_listed(shared)}"
    if further := [repr(each.title) for each in columns if each.field == ATTRIBUTES]:
        yield f"kept as attributes: {_listed(further)}"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if names[_LISTED:] else ""
    return ", ".join(names[:_LISTED]) + more


def _is_zero(cell: str) -> bool:
    return cell[0] == "0" and not cell.strip("0.,")
