"""Measurements that, as a whole, are plainly not in the unit that their header gives."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from schemas.cells import measurement
from schemas.events import SOIL_NUMBERS
from schemas.headers import Column
from schemas.layout import Body
from schemas.options import DecimalMark, option
from schemas.units import USUAL_UNITS

_FEWEST, _MOST = 5, 5_000  # rows that are looked at: fewer may be odd by chance
_TOTALS = "totals, which are attributes"
# A table's median lies between these, and what is likely if it lies below or above.
_MEDIANS = {
    "nitrogen": (5, 800, f"% or g/kg of {_TOTALS}", _TOTALS),
    "phosphorus": (0, 500, "", _TOTALS),
    "potassium": (5, 5_000, "cmol/kg", _TOTALS),
    "organic_matter": (1, 1_000, "fractions that a spreadsheet showed as %", "mg/kg"),
    "dbh_cm": (0.7, 200, "m", "mm"),
    "height_m": (0, 75, "", "dm, cm or ft"),
}
_TALLEST_M = 130
_LEAST_GRAMS = 10  # of organic matter in most soils, and about the most in per cent


class Oddity(NamedTuple):
    message: str
    refuses: bool  # else the user has vouched for the unit, and is only told


def oddities(columns: list[Column], body: Body, mark: DecimalMark | None) -> list[Oddity]:
    rows = body.rows[:: len(body.rows) // _MOST + 1]
    measured: dict[str, tuple[Column, dict[int, float]]] = {}
    found: list[Oddity] = []
    for n, column in enumerate(columns):
        if column.field in _MEDIANS:
            values = {}
            for line, row in rows:
                with suppress(ValueError, IndexError):  # a bad row is refused later
                    if value := measurement(column, mark, row[n]):
                        values[line] = value
            if values:
                measured[column.field] = column, values
                found += _level(column.field, column, values)
    if not found and measured.keys() >= {"dbh_cm", "height_m"}:
        found += _shape(*measured["dbh_cm"], *measured["height_m"])
    return found


def _level(field: str, column: Column, values: dict[int, float]) -> Iterator[Oddity]:
    middle, (low, high, below, above) = median(values.values()), _MEDIANS[field]
    fewest = _FEWEST
    if field == "organic_matter" and not column.unit and column.factor and middle >= low:
        low, below, fewest = _LEAST_GRAMS, "%", 1
    if len(values) < fewest or low <= middle <= high:
        return
    # Soils vary more than trees do, so a soil field's exact name is taken at its word.
    vouched = column.unit_given or (field in SOIL_NUMBERS and column.title.lower() == field)
    yield Oddity(
        f"column {column.title!r} would have a median of {middle:.4g} {USUAL_UNITS[field][0]}, so "
        f"it likely holds {below if middle < low else above}: "
        f"correct or confirm the unit with {option('unit', column.header, 'UNIT')}",
        refuses=not vouched or (field == "height_m" and middle > _TALLEST_M),
    )


def _shape(
    diameter: Column, cm: dict[int, float], height: Column, m: dict[int, float]
) -> Iterator[Oddity]:
    """Stands have about 0.4 to 1.3 m of height to a cm of diameter. Saplings have more."""
    trees = [(cm[line], m[line]) for line in cm.keys() & m.keys() if cm[line] >= 5]
    if len(trees) < _FEWEST:
        return
    thick, tall = (median(each) for each in zip(*trees, strict=True))
    if (tall - 1.3) / thick > 2.2:
        likely = "inches and feet, or heights in dm"
    elif tall / thick < 0.13 and thick > 60:
        likely = "diameters in mm"
    else:
        return
    options = " ".join(option("unit", each.header, "UNIT") for each in (diameter, height))
    yield Oddity(
        f"a middling tree would be {thick:.4g} cm thick and {tall:.4g} m tall, so these are likely "
        f"{likely}: correct or confirm the units with {options}",
        refuses=not (diameter.unit_given and height.unit_given),
    )
