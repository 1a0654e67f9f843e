"""Live quality: how each version did on what it had not learned, and whether the stream drifts."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from models.recommender.fallback import VERSION as FALLBACK
from schemas.events import Reading
from schemas.folding import level
from schemas.results import Score
from store import quality, registry, switches
from store.database import Connection, now
from store.quality import Clicks, Outcome

_Z = 1.96
_REPORTED, _RECENT, _FEWEST = 10_000, 200, 50  # of a version's newest outcomes
_TOLERATED_RISE, _STANDARD_ERRORS = 1.1, 3
_TOLERATED_NEW_ITEMS, _FEWEST_CLICKS = 0.2, 200


class Estimate(Struct):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class Scored(Struct):
    name: str
    version: str
    rows: int
    loss_name: str
    loss: Estimate
    gate_loss: float
    hit_rate: float  # of the first crop, or of the 90% interval


class ClickThrough(Struct):
    """The share of a version's users' clicks that came from its lists."""

    version: str
    users: int
    clicks: int
    followed: int
    rate: Estimate


class Trial(Struct):
    since: datetime
    until: datetime | None
    control: ClickThrough
    trial: ClickThrough
    difference: Estimate  # the trial's rate less the control's


class Quality(Struct):
    readings: list[Scored]
    click_through: list[ClickThrough]
    split: Trial | None  # the last
    drift: dict[str, float]  # by model; above 1 it has drifted


def judge(
    connection: Connection,
    readings: Sequence[Reading],
    scores: Sequence[Score],
    replaced: Sequence[Reading],
) -> None:
    """Note the errors on readings that have just become examples, which no model has learned."""
    before = {each.key: _labels(each) for each in replaced}
    found, corrected = list[Outcome](), {"crop": list[str](), "height": list[str]()}
    for reading, score in zip(readings, scores, strict=True):
        if not (labels := _labels(reading)) and not before:
            continue
        old = before.get(reading.key, {})
        found += [each for each in _outcomes(reading, score) if each.name not in old]
        for name in old:
            if labels.get(name) != old[name]:
                corrected[name].append(reading.key)
    quality.add(connection, found)
    for name, keys in corrected.items():
        quality.remove(connection, name, keys)


def _labels(reading: Reading) -> dict[str, object]:
    crop = {"crop": reading.crop} if reading.crop and reading.is_soil else {}
    return {**crop, **({"height": reading.height_m} if reading.height_m and reading.dbh_cm else {})}


def _outcomes(reading: Reading, score: Score) -> Iterator[Outcome]:
    if reading.crop and (version := score.crop_model_version):
        crop = level(reading.crop)
        chance = next((each.probability for each in score.crops if level(each.crop) == crop), 0)
        hit = level(score.crops[0].crop) == crop
        yield Outcome("crop", reading.key, version, -math.log(max(chance, 1e-6)), hit)
    if (height := reading.height_m) and score.height_m and (version := score.height_model_version):
        hit = (score.height_low_m or 0) <= height <= (score.height_high_m or 0)
        yield Outcome("height", reading.key, version, (score.height_m - height) ** 2, hit)


def drift(connection: Connection, live: registry.Version) -> float:
    """Above 1, the live version has drifted. 0 while too little is known."""
    if live.name == "recommender":
        new, clicks = quality.clicks_on_new_items(connection, live.report.extent)
        return new / clicks / _TOLERATED_NEW_ITEMS if clicks >= _FEWEST_CLICKS else 0.0
    if (recent := quality.losses(connection, live.version, _RECENT)).rows < _FEWEST:
        return 0.0
    surely = recent.mean - _STANDARD_ERRORS * recent.deviation / recent.rows**0.5
    return max(0.0, float(surely / (_TOLERATED_RISE * max(live.report.loss, 1e-3))))


def report(connection: Connection, days: float = 7) -> Quality:
    """Click-through is that of the last `days`, and a split's that of its whole time."""
    versions, scored = registry.versions(connection), []
    for each in (each for each in versions if each.name in ("crop", "height")):
        rows, mean, deviation, hit_rate = quality.losses(connection, each.version, _REPORTED)
        if rows:
            margin = _Z * deviation / rows**0.5
            loss, gate = Estimate(mean, max(0, mean - margin), mean + margin), each.report
            scored.append(
                Scored(each.name, each.version, rows, gate.loss_name, loss, gate.loss, hit_rate)
            )
    counted = quality.clicks(connection, FALLBACK, now(connection) - timedelta(days))
    drifts = {v.name: drift(connection, v) for v in versions if v.live and v.name != "questions"}
    return Quality(scored, list(map(_click_through, counted)), _last_trial(connection), drifts)


def _click_through(counted: Clicks) -> ClickThrough:
    """Wilson's interval, for as many independent clicks as would vary as much as these users do."""
    version, users, clicks, followed, squares = counted
    if not clicks:
        return ClickThrough(version, 0, 0, 0, Estimate(0, 0, 1))
    rate, size = followed / clicks, float(users)
    if users > 1 and 0 < rate < 1:
        variance = squares * users / (users - 1) / clicks**2
        size = min(clicks, rate * (1 - rate) / max(variance, 1e-12))
    shrink = 1 + _Z**2 / size
    centre = (rate + _Z**2 / (2 * size)) / shrink
    margin = _Z * (rate * (1 - rate) / size + (_Z / size / 2) ** 2) ** 0.5 / shrink
    interval = Estimate(
        rate, max(0, min(rate, centre - margin)), min(1, max(rate, centre + margin))
    )
    return ClickThrough(version, users, clicks, followed, interval)


def _last_trial(connection: Connection) -> Trial | None:
    """Since its last change of share: pooling times of unequal shares would favour one arm."""
    history = switches.history(connection, "recommender")
    periods = [
        (arms, next(group).at)
        for arms, group in groupby(history, lambda each: replace(each.serving, pinned=False))
    ]
    until = None
    for arms, since in reversed(periods):
        if (version := arms.version) and (tried := arms.trial):
            found = {c.version: c for c in quality.clicks(connection, FALLBACK, since, until)}
            control, trial = (
                _click_through(found.get(arm, Clicks(arm, 0, 0, 0, 0))) for arm in (version, tried)
            )
            return Trial(since, until, control, trial, _difference(trial.rate, control.rate))
        until = since
    return None


def _difference(a: Estimate, b: Estimate) -> Estimate:
    """Newcombe's interval."""
    value = a.value - b.value
    below = math.hypot(a.value - a.low, b.high - b.value)
    return Estimate(value, value - below, value + math.hypot(a.high - a.value, b.value - b.low))
