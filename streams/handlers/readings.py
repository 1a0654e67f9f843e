"""Soil and tree readings."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from schemas.events import OUTCOMES, Event, Reading
from store import plots, records, registry
from store.database import Connection, lock
from store.records import StoredReading
from streams import quality
from streams.handlers.upserts import latest, supersedes, unseen, upsert
from streams.scores import Scorer


def handle_readings(connection: Connection, events: Sequence[Event], scorer: Scorer) -> None:
    lock(connection, "scores", shared=True)
    fresh = unseen(connection, "readings", events)
    readings = [_to_store(each) for each in fresh if isinstance(each, Reading)]
    added, edited, replaced = upsert(connection, records.readings, readings, _merge)
    changed = [*added.values(), *edited.values()]
    quality.judge(connection, changed, scorer.save(connection, changed), replaced)
    plot_ids = {each.plot_id or "" for each in (*changed, *replaced) if each.calibrates}
    if plot_ids and registry.live_version(connection, "height"):
        plots.mark_changed(connection, plot_ids)


def _to_store(reading: Reading) -> StoredReading:
    times = {name: reading.timestamp for name in OUTCOMES if getattr(reading, name) is not None}
    return StoredReading(**asdict(reading), outcome_times=times)


def _merge(old: StoredReading, new: StoredReading) -> StoredReading:
    """The measurements and each outcome are upserts of their own, so an outcome may come alone."""
    base = latest(old, new) if _detail(old) == _detail(new) else max(old, new, key=_detail)
    outcomes, times = {name: getattr(old, name) for name in OUTCOMES}, dict(old.outcome_times)
    for name, time in new.outcome_times.items():
        if supersedes(time, times.get(name)):
            outcomes[name], times[name] = getattr(new, name), time or times.get(name)
    return replace(base, **outcomes, outcome_times=times)


def _detail(reading: Reading) -> int:
    """Measurements outrank a mere description, which outranks an outcome alone."""
    if reading.is_measured:
        return 2
    return 1 if reading.attributes or reading.species else 0
