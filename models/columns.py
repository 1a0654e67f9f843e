"""Readings as a table: which columns may be learned from, and what in a row is unlike them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from schemas.events import Reading
from schemas.folding import level
from schemas.headers import attribute_name
from schemas.results import Flag

_ATTRIBUTE = "attributes."
_MIN_COUNT = 3  # a rarer class could only be memorised
_MAX_COLUMNS = 200
_MAX_LEVELS = 1_000  # of all class columns together
_QUANTILES = np.linspace(0, 1, 101)
_THINGS = "sample|lab|tree|stem|field|farm|plot|site|stand|producer|farmer|user|pair|row|record"
_ID_NAME = re.compile(
    r"(?!.*(type|class|species|use|类))"  # `soil_type_id` is a code, and no row's name
    r"((.*[\W_])?(id|uuid|guid|nr|serial|barcode|objectid|fid|oid)|no\.?|index|obs|tree|sample|#"
    rf"|unnamed.*|.*({_THINGS}|plt|tre)[\W_]*(id|no\.?|num|number|code|name|cn|#)"
    r"|.*(编号|序号|[样树木地田块袋卡]号|姓名|[^a-z]id))"
)

Value = float | str
Row = dict[str, Value]


@lru_cache(maxsize=2**12)
def _column(attribute: str) -> str:
    return _ATTRIBUTE + attribute_name(attribute)


def given(reading: Reading, fields: Sequence[str]) -> Row:
    """These fields and the attributes, where they have a value."""
    row = {_column(name): value for name, value in reading.attributes.items()}
    return row | {name: value for name in fields if (value := getattr(reading, name)) is not None}


def _number(value: Value) -> float:
    """Producers often quote their numbers."""
    try:
        number = float(value)
    except ValueError:
        return np.nan
    return number if abs(number) < 1e30 else np.nan


def _level(value: Value) -> str:
    return level(value) if isinstance(value, str) else f"{value:.15g}"


def _is_serial(numbers: NDArray[np.float64]) -> bool:
    """Whole numbers in a row, each about as often as the next, as no measurements come."""
    values, counts = np.unique(numbers, return_counts=True)
    in_a_row = max(Counter(np.diff(values).tolist()).values(), default=0)
    once_each = in_a_row >= max(8, 10 * (len(numbers) - len(values)), 0.15 * len(values))
    over_again = in_a_row >= max(50, 0.9 * len(values)) and counts.var() < 0.25 * counts.mean()
    return bool((values % 1 == 0).all() and (once_each or over_again))


class Table(NamedTuple):
    numbers: NDArray[np.float64]  # in their own units; NaN is missing
    classes: NDArray[np.int64]  # each column's levels from 1; 0 is missing or unseen

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)._make(part[rows] for part in self)


class Columns(msgspec.Struct):
    numbers: dict[str, list[float]]  # their percentiles
    classes: dict[str, list[str]]
    ids: list[str]  # attributes that name a row or its owner, and are left out

    @classmethod
    def fit(cls, rows: Iterable[Row], class_fields: Sequence[str]) -> Self:
        columns = defaultdict(list)
        for row in rows:
            for name, value in row.items():
                columns[name].append(value)
        found, counts = cls({}, {}, []), Counter[tuple[str, str]]()
        for name in sorted(columns, key=lambda name: (-len(columns[name]), name))[:_MAX_COLUMNS]:
            values, further = columns[name], name.startswith(_ATTRIBUTE)
            numbers = np.array([] if name in class_fields else list(map(_number, values)))
            numbers = numbers[~np.isnan(numbers)]
            if further and _ID_NAME.fullmatch(name.removeprefix(_ATTRIBUTE)):
                found.ids.append(name)
            elif len(numbers) < 0.9 * len(values):
                common = {k: n for k, n in Counter(map(_level, values)).items() if n >= _MIN_COUNT}
                if further and sum(common.values()) < len(values) / 2:
                    found.ids.append(name)
                else:
                    counts.update({(name, each): count for each, count in common.items()})
            elif further and _is_serial(numbers):
                found.ids.append(name)
            else:
                found.numbers[name] = np.quantile(numbers, _QUANTILES).tolist()
        for name, each in sorted(sorted(counts, key=lambda k: (-counts[k], k))[:_MAX_LEVELS]):
            found.classes.setdefault(name, []).append(each)
        return found

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.classes]

    @property
    def sizes(self) -> list[int]:
        return [len(levels) for levels in self.classes.values()]

    def table(self, rows: Sequence[Row]) -> Table:
        numbers = np.empty((len(rows), len(self.numbers)))
        for n, name in enumerate(self.numbers):
            numbers[:, n] = [_number(row.get(name, np.nan)) for row in rows]
        classes = np.zeros((len(rows), len(self.classes)), dtype=np.int64)
        for n, (name, levels) in enumerate(self.classes.items()):
            codes = {each: code for code, each in enumerate(levels, 1)}
            classes[:, n] = [codes.get(_level(row[name]), 0) if name in row else 0 for row in rows]
        return Table(numbers, classes)

    def ranks(self, numbers: NDArray[np.float64]) -> NDArray[np.float32]:
        """Each number's place among those of training, from 0 to 1."""
        found = np.empty(numbers.shape, dtype=np.float32)
        for n, percentiles in enumerate(self.numbers.values()):
            # Equal percentiles stand for one frequent value, which gets the middle of their ranks.
            values, group = np.unique(percentiles, return_inverse=True)
            middles = np.bincount(group, _QUANTILES) / np.bincount(group)
            found[:, n] = np.interp(numbers[:, n], values, middles)
        return np.where(np.isnan(numbers), np.nan, found)

    def flags(
        self, model: Literal["crop", "height"], rows: Sequence[Row], table: Table
    ) -> list[list[Flag]]:
        """Of the values in `rows`, those that are beyond or unlike all that was learned."""
        found: list[list[Flag]] = [[] for _ in rows]
        for (name, percentiles), numbers in zip(self.numbers.items(), table.numbers.T, strict=True):
            low, high = percentiles[0], percentiles[-1]
            for n in np.flatnonzero(~((low <= numbers) & (numbers <= high))).tolist():
                if name in rows[n] and np.isnan(numbers[n]):
                    found[n].append(Flag(model, name, rows[n][name], "unseen"))
                elif name in rows[n]:
                    found[n].append(Flag(model, name, rows[n][name], "out of range", (low, high)))
        for name, codes in zip(self.classes, table.classes.T, strict=True):
            for n in np.flatnonzero(codes == 0).tolist():
                if name in rows[n]:
                    found[n].append(Flag(model, name, rows[n][name], "unseen"))
        return found
