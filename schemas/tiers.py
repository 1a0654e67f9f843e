"""A header of several rows: groups such as `Total` above the names, forms or units under them."""

import re
from dataclasses import replace

from schemas import units
from schemas.events import NUMBERS, Reading
from schemas.folding import fold
from schemas.headers import OTHER_FORM, Column, column
from schemas.names import ATTRIBUTES, AVAILABLE, Match, squeeze
from schemas.numbers import PLAIN, is_missing
from schemas.options import TableOptions, option

_IN_BRACKETS = re.compile(r"[(\[/].*", re.DOTALL)
_FORM = re.compile(
    rf"(soil|土壤)?(totals?|全|总|nitrate|ammonium|[硝铵]态|缓效|{AVAILABLE})"
    r"(soil|nutrients?|elements?|contents?|量|态|含量|养分|元素)*"
)


def _is_form(cell: str) -> bool:
    """It names the form of a nutrient, and at most a unit besides."""
    return bool(_FORM.fullmatch(squeeze(_IN_BRACKETS.sub("", fold(cell)))))


def with_row_under(
    columns: list[Column], row: list[str], options: TableOptions
) -> list[Column] | None:
    """None unless the row holds units, or the other half of names such as `Total` and `N`."""
    if any(PLAIN.fullmatch(cell.replace(",", ".")) for cell in row):
        return None
    cells = [*row, *[""] * len(columns)][: len(columns)]
    halves = any(
        (each.field in units.NUTRIENTS and _is_form(cell))
        or (_is_form(each.header) and column(cell, Reading, options).field in units.NUTRIENTS)
        for each, cell in zip(columns, cells, strict=True)
    )
    found, name, joined = halves or not any(cell.strip("-–—/") for cell in row), "", []
    for each, cell in zip(columns, cells, strict=True):
        # A header that is merged downwards stands in this row too, one merged sideways only once.
        unit = "" if cell == each.header or is_missing(cell) else cell
        name = each.header or (name if halves and unit else "")
        if each.field in NUMBERS or (each.field == ATTRIBUTES and len(unit) > 2):
            found = found or units.is_unit(unit)
        stated = each.unit and squeeze(each.title).endswith(squeeze(unit))
        under = f"{each.under} {'' if stated else unit}".strip()
        joined.append(column(name, Reading, options, under))
    return joined if found else None


def with_row_above(columns: list[Column], row: list[str], options: TableOptions) -> list[Column]:
    """A group's name holds up to the next one, as a cell does that is merged sideways."""
    filled = [cell for cell in row if cell]
    if len(filled) == 1 and row[0] and not _is_form(row[0]):  # a title
        return columns
    group, grouped, has_forms = "", [], any(map(_is_form, filled))
    for each, cell in zip(columns, [*row, *[""] * len(columns)], strict=False):
        group = "" if cell and cell == each.header else cell or group
        if has_forms and not each.header and (named := column(cell, Reading, options)).is_field:
            grouped.append(column(named.header, Reading, options, each.under))
        else:
            grouped.append(_in_group(each, group, options))
    return grouped


def _in_group(each: Column, group: str, options: TableOptions) -> Column:
    if each.field not in units.NUTRIENTS:
        return each
    unit = found[0].strip("()[]/ ") if (found := _IN_BRACKETS.search(fold(group))) else ""
    if not each.unit and (unit := next(filter(units.is_unit, (unit, group)), "")):
        each = column(each.header, Reading, options, f"{each.under} {unit}".strip())
    settled = each.match is Match.GIVEN or re.search(AVAILABLE, squeeze(each.title))
    if settled or not OTHER_FORM.search(squeeze(group)):
        return each
    if _is_form(group):
        return replace(each.as_further(Reading), over=_IN_BRACKETS.sub("", fold(group)).strip())
    return replace(
        each,
        doubt=f"stands under {group[:40]!r}, so it may not be available {each.field}: add "
        f"{option('column', each.header, 'attribute')}, or "
        f"{option('column', each.header, each.field)} if it is",
    )
