"""Crop rankings and tree heights for readings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from schemas.events import Reading
from schemas.results import Score
from store import records, results
from store.database import Connection
from streams.live import Live

if TYPE_CHECKING:
    from models.crop.model import Model as CropModel
    from models.height.model import Model as HeightModel


class Scorer:
    def __init__(self, device: str) -> None:
        self._crop: Live[CropModel] = Live("crop", device)
        self._height: Live[HeightModel] = Live("height", device)

    def refresh(self, connection: Connection, ids: Sequence[str]) -> None:
        self.save(connection, list(records.readings.get(connection, ids).values()))

    def save(self, connection: Connection, readings: Sequence[Reading]) -> None:
        """The caller holds the lock `scores`, shared, and these readings' rows."""
        scores = self.score(connection, readings)
        results.save(connection, "scores", {score.reading_id: score for score in scores})

    def score(self, connection: Connection, readings: Sequence[Reading]) -> list[Score]:
        scored = [(reading, Score(reading.key)) for reading in readings]
        if soils := [pair for pair in scored if pair[0].is_soil]:
            self._rank_crops(connection, *zip(*soils, strict=True))
        if trees := [pair for pair in scored if pair[0].dbh_cm]:
            self._estimate_heights(connection, *zip(*trees, strict=True))
        for reading, score in scored:
            if not reading.is_soil and not reading.dbh_cm:
                score.notes.append("nothing to score: no soil field and no dbh_cm")
        return [score for _, score in scored]

    def _rank_crops(
        self, connection: Connection, readings: Sequence[Reading], scores: Sequence[Score]
    ) -> None:
        if (live := self._crop.get(connection)) is None:
            _note(scores, "crop: no model yet")
            return
        for score, crops in zip(scores, live[1].predict(readings), strict=True):
            score.crop_model_version, score.crops = live[0], crops

    def _estimate_heights(
        self, connection: Connection, readings: Sequence[Reading], scores: Sequence[Score]
    ) -> None:
        if (live := self._height.get(connection)) is None:
            _note(scores, "height: no model yet")
            return
        low, high = (round(cm, 2) for cm in live[1].spec.range_cm)
        for reading, score, estimate in zip(
            readings, scores, live[1].predict(readings), strict=True
        ):
            if not low <= round(reading.dbh_cm or 0, 2) <= high:
                score.notes.append(f"height: extrapolated from trees of {low:g} to {high:g} cm")
            score.height_model_version = live[0]
            score.height_m, score.height_low_m, score.height_high_m = estimate


def _note(scores: Sequence[Score], note: str) -> None:
    for score in scores:
        score.notes.append(note)
