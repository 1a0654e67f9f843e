"""A number, or the lack of one, as people write it in a cell."""

import re
import unicodedata
from collections.abc import Iterable

from schemas.folding import fold
from schemas.options import DecimalMark

_MISSING = {
    *("", ".", "..", "...", "-", "--", "---", "–", "—", "——", "−", "/", "?", "-999", "-9999"),
    *("na", "n/a", "n.a.", "<na>", "nan", "null", "(null)", "\\n", "missing"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "缺失", "缺测", "未测", "未测定", "未检测"),
}
_NO_NUMBER = re.compile(
    r"n[./]?d\.?|b\.?d\.?l?\.?|<? ?(lod|loq|m?dl)|not (detected|measured|determined)|tr\.?|trace"
    r"|none|nil|未检出|未检|痕量|微量|(低于|< ?)检[出测]限|无|缺"
)
PLAIN = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand or about one
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_DECIMAL = re.compile(r"[<>]? ?[+-]?\d*([.,])\d+ ?%?")
_BARE_DECIMAL = re.compile(r"[+-]?\d*([.,])\d*")
_WITH_UNIT = re.compile(r"([^a-z]*?\d) ?([^\W\d].{0,15}|[%‰])")


class Numeral(str):
    """A workbook's cell that holds a number, so its point is a decimal point."""

    __slots__ = ()


def is_missing(cell: str) -> bool:
    return len(cell) < 8 and fold(cell) in _MISSING


def is_no_number(cell: str) -> bool:
    """Among numbers, more words stand for none. Below an unstated limit is unknown, not zero."""
    return is_missing(cell) or (len(cell) < 16 and bool(_NO_NUMBER.fullmatch(fold(cell))))


def decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The mark that the table's unambiguous numbers use, if they agree on one."""
    marks = {
        found[1] for cell in set(cells) if (found := _DECIMAL.fullmatch(cell))
        if not _EITHER.fullmatch(cell.strip("<> %"))
    }  # fmt: skip
    return "," if marks == {","} else "." if marks == {"."} else None


def number(cell: str, mark: DecimalMark | None) -> float | None:
    if (mark != "," and PLAIN.fullmatch(cell)) or type(cell) is Numeral:
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if text.startswith(("<", "≤", ">", "≥")):
        limit = number(text.lstrip("<≤>≥= "), mark)
        # Below detection, half the limit is the usual stand-in.
        return limit / 2 if limit is not None and text[0] in "<≤" else limit
    either = _EITHER.fullmatch(text)
    if either and mark is None and "," in text:
        raise ValueError(
            f"is {cell!r}, where the comma may mark decimals or thousands: "
            "add --decimal , or --decimal ."
        )
    if (grouped := _GROUPED.fullmatch(text)) and not (either and grouped[1] == (mark or ".")):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def has_other_mark(cell: str, mark: DecimalMark | None) -> bool:
    """As the list `1,2` has among decimal points, and the code `3.10` among decimal commas."""
    found = type(cell) is not Numeral and _BARE_DECIMAL.fullmatch(cell)
    return bool(found and found[1] != (mark or ".") and not _EITHER.fullmatch(cell))


def split_unit(cell: str) -> tuple[str, str]:
    """`2.9%` and `25 cm` as the number and its unit. Any other cell has no unit."""
    found = len(cell) < 40 and _WITH_UNIT.fullmatch(fold(cell))
    return (found[1], found[2]) if found else (cell, "")
