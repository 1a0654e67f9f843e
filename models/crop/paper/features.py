"""The paper's preparation of a table: mean fill, de-duplication, SMOTE, CDF scaling and crosses."""

from collections import Counter
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from models.columns import Columns, Table
from models.crop.paper.network import Inputs

CROSSES = (("land_type", "previous_crop"), ("soil_type", "previous_crop"))
_MIN_COUNT = 3


class Encoding(msgspec.Struct, tag="paper"):
    means: list[float]
    wide: list[str]

    @classmethod
    def fit(cls, columns: Columns, table: Table) -> Self:
        features = _wide_features(columns, table.classes)
        counts = Counter(each for column in features for each in column if each)
        wide = sorted(each for each, count in counts.items() if count >= _MIN_COUNT)
        return cls(np.nanmean(table.numbers, axis=0).tolist(), wide)

    def filled(self, table: Table) -> Table:
        return Table(np.where(np.isnan(table.numbers), self.means, table.numbers), table.classes)

    def inputs(self, columns: Columns, table: Table) -> Inputs:
        codes = {feature: code for code, feature in enumerate(self.wide, 1)}
        features = _wide_features(columns, table.classes)
        wide = np.zeros((len(table.classes), len(features)), dtype=np.int64)
        for n, column in enumerate(features):
            wide[:, n] = [codes.get(feature, 0) for feature in column]
        return Inputs(columns.ranks(self.filled(table).numbers), table.classes, wide)


def _wide_features(columns: Columns, classes: NDArray[np.int64]) -> list[list[str]]:
    """For each class column and each cross, every row's feature; "" if a part is unknown."""
    names = list(columns.classes)
    groups = [[n] for n in range(len(names))]
    groups += [[names.index(name) for name in cross] for cross in CROSSES if {*cross} <= {*names}]
    return [
        [f"{group}={codes}" if all(codes) else "" for codes in classes[:, group].tolist()]
        for group in groups
    ]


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
