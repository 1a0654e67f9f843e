"""The crop model beside its rivals, all trained anew on one split."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from models import trials
from models.base import Floats, Split
from models.columns import Columns
from models.crop.model import Model, crops_of, frequencies, labels_of, log_losses, soil_rows
from models.training import Run
from schemas.events import SOIL_CLASSES, Reading

_BINS = 10
_SVM_ROWS, _SVM_FOLDS = 8_000, 3


class Figures(msgspec.Struct):
    method: str
    accuracy: float
    top3: float
    log_loss: float
    calibration_error: float  # the mean gap between the best crop's probability and its accuracy


class Outcome(NamedTuple):
    figures: Figures
    crops: list[str]
    confusion: NDArray[np.int64]  # (grown, ranked first)
    reliability: Floats  # (bins, 2): mean probability of the best crop, and how often it was right


def evaluate(data: Split[Reading], run: Run, paper: bool) -> Iterator[Outcome]:
    inner, crops = Model.split(data.train), crops_of(data.train + data.held_out)
    labels, truth = labels_of(data.train, crops), labels_of(data.held_out, crops)

    def outcome(method: str, chances: Floats, known: NDArray[np.int64]) -> Outcome:
        full = np.zeros((len(truth), len(crops)))
        full[:, known] = chances
        return _outcome(method, full, truth, crops)

    yield _outcome(Model.baseline_name, frequencies(labels, len(crops), len(truth)), truth, crops)
    for variant in ("default", "paper")[: 1 + paper]:
        model = Model.train(inner, variant, run)
        known = labels_of([Reading(crop=crop) for crop in model.spec.crops], crops)
        yield outcome(variant, model.chances(data.held_out), known)

    rows = soil_rows(data.train)
    columns = Columns.fit(rows, SOIL_CLASSES)
    values = trials.dense(columns, columns.table(rows))
    tested = trials.dense(columns, columns.table(soil_rows(data.held_out)))
    for method, rival, some in _rivals(labels, run.seed):
        if len(set(labels[some])) > 1:
            rival.fit(values[some], labels[some])
            yield outcome(method, rival.predict_proba(tested), rival.classes_)


def _rivals(labels: NDArray[np.int64], seed: int) -> Iterator[tuple[str, Any, NDArray[np.intp]]]:
    """Each with the rows that it learns from."""

    def forest() -> Any:
        return RandomForestClassifier(200, min_samples_leaf=3, n_jobs=-1, random_state=seed)

    some = trials.sampled(len(labels))
    yield "random forest", forest(), some
    boosting = HistGradientBoostingClassifier(
        learning_rate=0.04, max_leaf_nodes=12, l2_regularization=3, max_features=0.4
    )
    yield "gradient boosting", boosting.set_params(early_stopping=False, random_state=seed), some
    few = trials.sampled(len(labels), _SVM_ROWS)
    svm = CalibratedClassifierCV(SVC(), cv=_SVM_FOLDS, ensemble=False)
    selected = make_pipeline(SelectFromModel(forest(), threshold="0.2*mean"), svm)
    yield "forest-selected SVM", selected, few[np.bincount(labels[few])[labels[few]] >= _SVM_FOLDS]


def _outcome(method: str, chances: Floats, truth: NDArray[np.int64], crops: list[str]) -> Outcome:
    order = np.argsort(-chances, kind="stable")
    right, sure = order[:, 0] == truth, chances.max(1)
    bins = (sure * _BINS).astype(int).clip(max=_BINS - 1)
    counts, sums = np.bincount(bins), np.array([np.bincount(bins, x) for x in (sure, right)])
    confusion = np.zeros((len(crops), len(crops)), dtype=np.int64)
    np.add.at(confusion, (truth, order[:, 0]), 1)
    figures = Figures(
        method,
        float(right.mean()),
        float((order[:, :3] == truth[:, None]).any(1).mean()),
        float(log_losses(chances, truth).mean()),
        float(np.abs(sums[0] - sums[1]).sum() / len(truth)),
    )
    shown = counts >= min(10, int(counts.max()))
    return Outcome(figures, crops, confusion, (sums[:, shown] / counts[shown]).T)
