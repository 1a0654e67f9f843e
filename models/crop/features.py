"""Soil readings to arrays: mean fill, de-duplication, SMOTE, CDF scaling and crosses."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from models.crop.network import Inputs
from schemas.errors import TooLittleData
from schemas.events import SOIL_CLASSES, SOIL_NUMBERS, Reading

CROSSES = (("land_type", "previous_crop"), ("soil_type", "previous_crop"))
_MIN_COUNT = 3  # a rarer class, such as a sample's name, could only be memorised
_MAX_COLUMNS = 200
_QUANTILES = np.linspace(0, 1, 101)


class Table(NamedTuple):
    numbers: NDArray[np.float64]  # in their own units, with the mean for what is missing
    classes: NDArray[np.int64]


def _values(reading: Reading) -> dict[str, float | str]:
    values = {f"attributes.{name}": value for name, value in reading.attributes.items()}
    values |= {name: getattr(reading, name) for name in SOIL_NUMBERS + SOIL_CLASSES}
    return {
        name: value.strip().casefold() if isinstance(value, str) else value
        for name, value in values.items()
        if value is not None
    }


class Encoding(msgspec.Struct):
    """Everything about the inputs that is learned from the training rows."""

    means: dict[str, float]
    quantiles: dict[str, list[float]]
    classes: dict[str, list[str]]
    wide: list[str] = []

    @classmethod
    def fit(cls, readings: Sequence[Reading]) -> Self:
        columns = defaultdict(list)
        for reading in readings:
            for name, value in _values(reading).items():
                columns[name].append(value)
        encoding = cls({}, {}, {})
        for name in sorted(columns, key=lambda name: (-len(columns[name]), name))[:_MAX_COLUMNS]:
            numbers = [value for value in columns[name] if not isinstance(value, str)]
            if len(numbers) >= 0.9 * len(columns[name]):
                encoding.means[name] = float(np.mean(numbers))
                encoding.quantiles[name] = np.quantile(numbers, _QUANTILES).tolist()
            elif common := _common(Counter(map(str, columns[name]))):
                encoding.classes[name] = common
        if not encoding.means and not encoding.classes:
            raise TooLittleData("no soil field has a value that could be learned from")
        features = encoding._wide_features(encoding.table(readings).classes)
        encoding.wide = _common(Counter(each for column in features for each in column if each))
        return encoding

    def table(self, readings: Sequence[Reading]) -> Table:
        rows = [_values(reading) for reading in readings]
        numbers = np.zeros((len(rows), len(self.means)))
        for n, (name, mean) in enumerate(self.means.items()):
            numbers[:, n] = [mean if isinstance(v := row.get(name, ""), str) else v for row in rows]
        classes = np.zeros((len(rows), len(self.classes)), dtype=np.int64)
        for n, (name, known) in enumerate(self.classes.items()):
            codes = {value: code for code, value in enumerate(known, 1)}
            classes[:, n] = [codes.get(str(row.get(name, "")), 0) for row in rows]
        return Table(numbers, classes)

    def inputs(self, table: Table) -> Inputs:
        scaled = np.zeros(table.numbers.shape, dtype=np.float32)
        for n, name in enumerate(self.means):
            # Equal quantiles stand for one frequent value, which gets the middle of their ranks.
            values, group = np.unique(self.quantiles[name], return_inverse=True)
            ranks = np.bincount(group, _QUANTILES) / np.bincount(group)
            scaled[:, n] = np.interp(table.numbers[:, n], values, ranks)
        codes = {feature: code for code, feature in enumerate(self.wide, 1)}
        features = self._wide_features(table.classes)
        wide = np.zeros((len(scaled), len(features)), dtype=np.int64)
        for n, column in enumerate(features):
            wide[:, n] = [codes.get(feature, 0) for feature in column]
        return Inputs(scaled, table.classes, wide)

    def _wide_features(self, classes: NDArray[np.int64]) -> list[list[str]]:
        """For each class column and each cross, every row's feature; "" if a part is unknown."""
        names = list(self.classes)
        groups = [[n] for n in range(len(names))]
        groups += [
            [names.index(name) for name in cross] for cross in CROSSES if {*cross} <= {*names}
        ]
        return [
            [f"{group}={codes}" if all(codes) else "" for codes in classes[:, group].tolist()]
            for group in groups
        ]


def _common(counts: Counter[str]) -> list[str]:
    return sorted(value for value, count in counts.items() if count >= _MIN_COUNT)


def deduplicate(table: Table, crops: NDArray[np.int64]) -> tuple[Table, NDArray[np.int64]]:
    _, first = np.unique(np.column_stack([*table, crops]), axis=0, return_index=True)
    return Table(table.numbers[first], table.classes[first]), crops[first]


def oversample(
    table: Table, crops: NDArray[np.int64], seed: int
) -> tuple[Table, NDArray[np.int64]]:
    """SMOTE: every crop with two rows or more is brought up to the count of the commonest."""
    from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC  # only training needs it

    counts = Counter(crops.tolist())
    most = max(counts.values())
    wanted = {crop: most for crop, count in counts.items() if 1 < count < most}
    if not wanted:
        return table, crops
    numeric, joined = table.numbers.shape[1], np.column_stack(table)
    options: dict[str, Any] = {
        "sampling_strategy": wanted,
        "k_neighbors": min(5, *(counts[crop] - 1 for crop in wanted)),
        "random_state": seed,
    }
    if numeric == joined.shape[1]:
        sampler = SMOTE(**options)
    elif numeric:
        sampler = SMOTENC(list(range(numeric, joined.shape[1])), **options)
    else:
        sampler = SMOTEN(**options)
    joined, crops = sampler.fit_resample(joined, crops)
    return Table(joined[:, :numeric], joined[:, numeric:].astype(np.int64)), crops
