"""A table's dates and times in the form that events take: ISO 8601, or an epoch number."""

import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from dateutil import parser

from schemas.folding import fold
from schemas.options import DateForm

_ISO = re.compile(  # or as near to it as an event's own fields take
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:(?:T\d| \d?)\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?",
    re.ASCII,
)
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_ROUNDED = re.compile(r"[\d.,]+E\+?\d+")
_RUN_TOGETHER = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d(?:[0-5]\d)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_WHOLE_DATE = re.compile(r"\d{4}([-/. ]\d\d?[-/. ]\d\d?|\d{4})|.*[A-Z]{3}")
_ORDERS: tuple[DateForm, ...] = ("dmy", "mdy", "ymd")
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_YEARS, _DAY_NUMBERS = (1900, 2100), (10_000, 80_000)  # the days are those of 1927 to 2119
_REWRITES = [
    (re.compile(pattern), to)
    for pattern, to in {
        r"\(?(星期|周)[一二三四五六日天]\)?": " ",
        r"(\d+) ?年 ?(\d+) ?月 ?(\d+) ?[日号]?": r"\1-\2-\3 ",
        r"(\d+)[时点](\d+)分(\d+)秒": r"\1:\2:\3",
        r"(\d+)[时点](\d+)分?": r"\1:\2",
        r"(\d+)[时点]": r"\1:00",
        r"(?:上午|早上|凌晨) ?([\d:]+)": r" \1 AM",
        r"(?:下午|晚上(?! ?12)) ?([\d:]+)": r" \1 PM",
        r"(UTC|GMT)(?=[+-]\d)": "",  # dateutil reads GMT+8 as POSIX does: 8 hours behind
    }.items()
]


class UnclearDates(ValueError):
    """They are dates, but only --dates can say which."""


class Dates:
    """Reads the date cells of one table, which all share an order of day and month."""

    def __init__(self, cells: Collection[str], form: DateForm | None) -> None:
        """Raises a ValueError if the cells, as a whole, leave open how to read them."""
        unusual = [cell for cell in cells if not _ISO.fullmatch(cell)]
        numbers = [_value(cell) for cell in unusual if _NUMBER.fullmatch(cell)]
        self._days = form == "days"
        # Some logs give only an order, counted from the start.
        self._epoch = form == "epoch" or min(numbers, default=_YEARS[0]) < _YEARS[0]
        self._order = form if form and form in _ORDERS else _order(unusual)
        if numbers and len(numbers) == len(cells):  # then one refusal serves for all its rows
            self(min(unusual, key=_value))

    def __call__(self, cell: str) -> str:
        if _ISO.fullmatch(cell):
            return cell
        if _NUMBER.fullmatch(cell) and not _RUN_TOGETHER.fullmatch(cell):
            return self._number(cell)
        text = fold(cell[:80]).upper()
        if _ROUNDED.fullmatch(text):
            raise ValueError(f"is {cell}, which a spreadsheet has rounded: export it again")
        if found := _YEAR_LAST.match(text):
            parts = dict(zip(self._order, found.group(1, 3, 4), strict=True))
            date = f"{_year(parts['y'], cell)}-{parts['m']:0>2}-{parts['d']:0>2}"
            text = date + text[found.end() :]
        return text if _ISO.fullmatch(text) else _parse(text, cell).isoformat()

    def _number(self, cell: str) -> str:
        value = _value(cell)
        if _DAY_NUMBERS[0] <= value < _DAY_NUMBERS[1]:
            if self._days:
                return (_DAY_ZERO + timedelta(seconds=round(value * 86_400))).isoformat()
            if not self._epoch:
                raise UnclearDates(
                    f"is {cell}, which looks like a spreadsheet's day number: "
                    "add --dates days, or --dates epoch if it counts seconds"
                )
        if _YEARS[0] <= value <= _YEARS[1] and not self._epoch:
            raise ValueError(f"is {cell}: write a whole date, or add --dates epoch for seconds")
        return cell.replace(",", ".")


def _value(cell: str) -> float:
    return float(cell.replace(",", "."))


def _order(cells: Collection[str]) -> DateForm:
    """The one order in which all of them are dates. One that is no date in any has no say."""
    dates = {found[0]: found for cell in cells if (found := _YEAR_LAST.match(fold(cell)))}
    readings = {text: each for text, found in sorted(dates.items()) if (each := _readings(found))}
    possible = [order for order in _ORDERS if all(order in each for each in readings.values())]
    if not possible:
        example = next(text for text, each in readings.items() if len(each) < len(_ORDERS))
        raise UnclearDates(
            f"has the day first in some dates and the month in others, such as {example}: "
            "mend them, or add --dates dmy or --dates mdy"
        )
    for text, each in readings.items():
        if len({each[order] for order in possible}) > 1:
            choices = " or ".join(f"--dates {order}" for order in possible)
            raise UnclearDates(f"has dates such as {text}, none showing their order: add {choices}")
    return possible[0]


def _readings(found: re.Match[str]) -> dict[DateForm, tuple[int, int, int]]:
    a, b, c = map(int, found.group(1, 3, 4))
    ways: dict[DateForm, tuple[int, int, int]] = {"dmy": (c, b, a), "mdy": (c, a, b)}
    if len(found[1]) == 2:
        ways["ymd"] = (a, b, c)
    return {order: way for order, way in ways.items() if 0 < way[1] <= 12 and 0 < way[2] <= 31}


def _year(digits: str, cell: str) -> int:
    year = int(digits)
    if len(digits) > 2:
        return year
    if 2000 + year <= datetime.now(UTC).year + 1:
        return 2000 + year
    if year >= 69:  # as in POSIX
        return 1900 + year
    raise ValueError(f"is {cell[:40]!r}: write the year with its century")


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError  # CST is in China, and in America
    return offset


def _parse(text: str, cell: str) -> datetime:
    for pattern, to in _REWRITES:
        text = pattern.sub(to, text)
    # What the text leaves out is taken from the default, so two defaults show any gap.
    defaults = [datetime(year, month, month) for year, month in ((2000, 1), (2004, 3))]  # noqa: DTZ001
    try:
        found: list[datetime] = [
            parser.parse(text, default=each, tzinfos=_zone) for each in defaults
        ]
        if found[0] != found[1] or not _WHOLE_DATE.match(text) or _is_swapped(text, found[0]):
            raise ValueError
    except (ValueError, ArithmeticError):
        raise ValueError(
            f"is {cell[:40]!r}: write a whole date such as 2026-05-31, and any zone as +08:00"
        ) from None
    if str(found[0].year) not in text:
        return found[0].replace(year=_year(f"{found[0].year % 100:02}", cell))
    return found[0]


def _is_swapped(text: str, moment: datetime) -> bool:
    """dateutil takes a month over 12 for the day, and guesses at `Mon 01/02/2026`."""
    if found := re.match(r"\d{4}[-/. ](\d\d?)[-/. ]", text):
        return int(found[1]) != moment.month
    return bool(_YEAR_LAST.search(text))
