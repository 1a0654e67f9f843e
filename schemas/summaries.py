"""The rows of a table that speak of the others: totals, statistics and notes."""

import re
from collections.abc import Callable, Sequence
from statistics import fmean, median

from schemas import units
from schemas.events import SOIL_CLASSES
from schemas.folding import fold
from schemas.headers import Column
from schemas.names import ATTRIBUTES, squeeze
from schemas.numbers import PLAIN, is_missing, is_no_number, split_unit

Row = tuple[int, list[str]]  # its line in the file, and its cells

_LABEL_WITHIN = 3  # cells
_TOTAL = re.compile(
    r"(grand|sub|plot|overall)?totals?|mean|(grand|plot|overall|total)means?"
    r"|合计|总计|小计|共计|总和|总?平均[值数]?|均值"
)
# These label a summary too, but may as well be a class, a name or a code.
_CENTRES: dict[str, Callable[[list[float]], float]] = {
    "sum": sum,
    "average|avg|means": fmean,
    "median|中位数": median,
    "min(imum)?|最小值": min,
    "max(imum)?|最大值": max,
}
_SPREADS = r"n|s[de]|std(dev)?|standard(deviation|error)|cv%?|count|range|标准[差误]|变异系数%?"
_STATISTIC = re.compile("|".join([*_CENTRES, _SPREADS]))
_NOTE = re.compile(
    r"(notes?|(data )?sources?|注|备注|说明|(数据|资料)?来源|(制表|填表|审核)人?) ?:|[*#] ?(?=\D)"
)
_CLASSES = (*SOIL_CLASSES, "crop", "species")


def among_events(rows: list[Row], needed: Sequence[int]) -> set[int]:
    """Any text may be an id, so only a last row that lacks a `needed` cell is a summary."""
    lines = set()
    for line, row in reversed(rows[1:]):
        label = fold(next(filter(None, row)))
        if all(n < len(row) and row[n] for n in needed):
            break
        if not (_NOTE.match(label) or _TOTAL.fullmatch(squeeze(label))):
            break
        lines.add(line)
    return lines


def among_readings(rows: list[Row], columns: list[Column]) -> set[int]:
    """A summary has a label that is a whole cell, and no other text."""
    foot = {line for line, _ in rows[_foot(rows, columns) :]}
    return foot | {line for line, row in labelled(rows, columns) if _label(row, columns)}


def labelled(rows: list[Row], columns: list[Column]) -> list[Row]:
    """The rows with a word such as `Total` where a label would stand."""
    found: dict[int, list[str]] = {}
    for n, column in enumerate(columns[:_LABEL_WITHIN]):
        cells = {row[n] for _, row in rows if n < len(row)}
        words = (cell for cell in cells if len(cell) < 16 and cell[:1].isalpha())
        labels = {cell for cell in words if _TOTAL.fullmatch(squeeze(cell))}
        if labels and (n == 0 or column.field != ATTRIBUTES):
            found |= {line: row for line, row in rows if n < len(row) and row[n] in labels}
    return sorted(found.items())


def _is_text(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not (
        is_no_number(cell) or units.is_unit(split_unit(cell)[1])
    )


def _label(row: list[str], columns: list[Column]) -> str:
    """The row's text, if it has just one. A class is text even where it is a code."""
    classes = {n for n, each in enumerate(columns) if each.field in _CLASSES}
    texts = [c for n, c in enumerate(row) if _is_text(c) or (n in classes and not is_missing(c))]
    return texts[0] if len(texts) == 1 else ""


def _is_note(filled: list[str]) -> bool:
    cells = list(map(fold, filled))
    opened = _NOTE.fullmatch(cells[0]) and all(map(_is_text, cells))
    return bool(opened) or all(map(_NOTE.match, cells))


def _foot(rows: list[Row], columns: list[Column]) -> int:
    """Where the last rows begin: the first is plainly no reading, and the rest are labelled."""
    start = len(rows)
    for position in reversed(range(1, len(rows))):
        row = rows[position][1]
        filled = [cell for cell in row if not is_missing(cell)]
        if not filled:
            break
        label = filled[0] if filled[0] == _label(row, columns) else ""
        if _is_note(filled) or _TOTAL.fullmatch(squeeze(label)):
            start = position
        elif _STATISTIC.fullmatch(squeeze(label)):
            above = [each for _, each in rows[:position]]
            beside = _cells(above, row.index(label))
            if label in beside:
                break
            if _sums_up(row, label, above) or (beside and not any(map(_is_text, beside))):
                start = position
        else:
            break
    return start


def _cells(rows: list[list[str]], n: int) -> list[str]:
    return [row[n] for row in rows if n < len(row) and row[n]]


def _figure(cell: str) -> float | None:
    return float(text) if PLAIN.fullmatch(text := cell.replace(",", ".")) else None


def _sums_up(row: list[str], label: str, above: list[list[str]]) -> bool:
    """Its figures, of which one could agree by chance, are what the label says of those above."""
    statistic = next(
        (f for name, f in _CENTRES.items() if re.fullmatch(name, squeeze(label))), None
    )
    figures = {n: value for n, cell in enumerate(row) if (value := _figure(cell)) is not None}
    if statistic is None or len(figures) < 2:
        return False
    for n, value in figures.items():
        values = [each for each in map(_figure, _cells(above, n)) if each is not None]
        decimals = len(row[n].replace(",", ".").partition(".")[2][:9])
        if len(values) < 2 or abs(statistic(values) - value) > 0.51 * 10**-decimals:
            return False
    return True
