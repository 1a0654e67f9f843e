"""The curve that the paper publishes, for when there is nothing to learn from. Needs no PyTorch."""

import math

from schemas.events import Reading
from schemas.folding import level
from schemas.results import Flag, Score

SPECIES = "Abies nephrolepis"
VERSION = "published-abies-nephrolepis"

_NAMES = ("臭冷杉", "臭松", "东陵冷杉", "华北冷杉", "khingan fir", "a. nephrolepis")
_RANGE_CM = (0.0, 29.38)  # up to the paper's thickest tree
_NOTE = (
    "height: from the curve that Xu Qigang et al. published for Abies nephrolepis in Jingouling, "
    "Jilin, which has no interval"
)


def covers(reading: Reading) -> bool:
    name = level(reading.species or "")
    return name in _NAMES or name.startswith(level(SPECIES))  # its authority may follow


def answer(reading: Reading, score: Score) -> None:
    dbh_cm = reading.dbh_cm or 0
    score.height_m = round(1.3 + 20.689 * (-math.expm1(-0.070 * dbh_cm)) ** 1.418, 2)
    score.height_model_version = VERSION
    score.flags += beyond(dbh_cm, _RANGE_CM)
    score.notes.append(_NOTE)


def beyond(dbh_cm: float, range_cm: tuple[float, float]) -> list[Flag]:
    inside = range_cm[0] <= dbh_cm <= range_cm[1]
    return [] if inside else [Flag("height", "dbh_cm", dbh_cm, "out of range", range_cm)]
