"""Numbers and quantities in one form, so that 二十斤 and 10公斤 are the same."""

import re
from contextlib import suppress
from itertools import product

import cn2an

_DIGITS = "一二三四五六七八九"
# As words of their own, so that 十一亩 does not end in 一亩.
NUMERALS = [
    *(f"{tens}十{ones}" for tens, ones in product(["", *_DIGITS], ["", *_DIGITS])),
    *(f"点{tenth}" for tenth in f"零{_DIGITS}"),
    "百分之",
]
_NUMERAL = re.compile(rf"[\d.零两俩半十百千万{_DIGITS}]+|点[零{_DIGITS}]|百分之")
_UNCLEAR = re.compile(f"[两{_DIGITS}]{{2}}|半")  # 两三 is two or three, not 23
_IN_BASE_UNITS = {
    "公斤": (1000, "克"),
    "斤": (500, "克"),
    "两": (50, "克"),
    "吨": (1_000_000, "克"),
    "升": (1000, "毫升"),
    "毫米": (0.1, "厘米"),
    "周": (7, "天"),
    "成": (10, "%"),
}


def is_numeral(word: str) -> bool:
    return _NUMERAL.fullmatch(word) is not None


def number(written: str) -> str:
    """In Arabic digits where it is clear, and else as it stands."""
    if written.startswith("百分之"):
        return number(written.replace("百分之", "")) + "%"
    if len(written) > 1 and written.endswith("两"):  # here it is the weight, and not 2
        return quantity(number(written.rstrip("两") or "两"), "两")
    if written in ("半", "一半"):
        return "0.5"
    if not written.isascii() and not _UNCLEAR.search(written) and len(written) < 20:
        with suppress(ValueError, LookupError):
            return f"{cn2an.cn2an(written.replace('俩', '两'), 'normal'):.15g}"
    return written


def quantity(amount: str, unit: str) -> str:
    factor, base = _IN_BASE_UNITS.get(unit, (1, unit))
    if re.fullmatch(r"\d{1,9}(\.\d{1,6})?", amount):
        return f"{float(amount) * factor:.15g}{base}"
    return amount + unit
