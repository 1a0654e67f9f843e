"""Crop rankings and tree heights for readings."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from models.height import published
from schemas.events import Reading, fingerprint
from schemas.results import Score
from store import plots, records, results
from store.database import Connection
from streams import metrics
from streams.live import Live

if TYPE_CHECKING:
    from models.crop.model import Model as CropModel
    from models.height.model import Model as HeightModel


class Scorer:
    def __init__(self, device: str) -> None:
        self._crop: Live[CropModel] = Live("crop", device)
        self._height: Live[HeightModel] = Live("height", device)
        self._unstored: dict[str, list[Reading]] = defaultdict(list)
        self._twins: set[object] = set()

    def consider(self, readings: Iterable[Reading]) -> None:
        """Let the measured trees among these adjust their plots, as if they were stored."""
        for tree in sorted((each for each in readings if each.calibrates), key=_turn):
            self._twins.add(_looks(tree))
            if len(plot := self._unstored[tree.plot_id or ""]) < plots.MOST:
                plot.append(tree)

    def prepare(self, connection: Connection, name: str, version: str | None) -> None:
        for live in (self._crop, self._height):
            live.prepare(connection, name, version)

    def refresh(self, connection: Connection, ids: Sequence[str]) -> None:
        self.save(connection, list(records.readings.get(connection, ids).values()))

    def save(self, connection: Connection, readings: Sequence[Reading]) -> list[Score]:
        """The caller holds the lock `scores`, shared, and these readings' rows."""
        scores = self.score(connection, readings)
        results.save(connection, "scores", {score.reading_id: score for score in scores})
        return scores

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

    @metrics.INFERENCE["crop"].time()
    def _rank_crops(
        self, connection: Connection, readings: Sequence[Reading], scores: Sequence[Score]
    ) -> None:
        if (live := self._crop.get(connection)) is None:
            for score in scores:
                score.notes.append("crop: no model yet")
            return
        for score, ranking in zip(scores, live[1].predict(readings), strict=True):
            score.crop_model_version = live[0]
            score.crops, score.drivers = ranking.crops, ranking.drivers
            score.flags += ranking.flags
            if not ranking.informed:
                score.notes.append("crop: the model learned from none of this reading's inputs")

    @metrics.INFERENCE["height"].time()
    def _estimate_heights(
        self, connection: Connection, readings: Sequence[Reading], scores: Sequence[Score]
    ) -> None:
        if (live := self._height.get(connection)) is None:
            for reading, score in zip(readings, scores, strict=True):
                if published.covers(reading):
                    published.answer(reading, score)
                else:
                    score.notes.append("height: no model yet")
            return
        version, model = live
        known = self._measured(connection, {each.plot_id for each in readings if each.plot_id})
        firs = defaultdict(set)
        for each in filter(published.covers, known):
            firs[each.plot_id].add(each.key)
        unlearned = model.lacks_published_species()
        for reading, score, found in zip(
            readings, scores, model.predict(readings, known), strict=True
        ):
            if unlearned and published.covers(reading) and firs[reading.plot_id] <= {reading.key}:
                published.answer(reading, score)
                continue
            score.height_m, score.height_low_m, score.height_high_m = found[:3]
            score.height_plot_trees, score.height_model_version = found.plot_trees, version
            score.flags += found.flags

    def _measured(self, connection: Connection, plot_ids: set[str]) -> list[Reading]:
        """A stored tree that looks like one of the file's is that one, whatever its id."""
        stored = plots.measured(connection, plot_ids)
        known: list[Reading] = [tree for tree in stored if _looks(tree) not in self._twins]
        known += [tree for plot in sorted(plot_ids) for tree in self._unstored.get(plot, ())]
        return list({tree.key: tree for tree in known}.values())


def _turn(tree: Reading) -> tuple[float, str]:
    """The latest first, and then in an order that has nothing to do with size."""
    return -tree.timestamp.timestamp() if tree.timestamp else math.inf, fingerprint(tree.key)


def _looks(tree: Reading) -> object:
    return tree.plot_id, tree.dbh_cm, tree.height_m
