"""Whether a model is due to be trained."""

from datetime import UTC, datetime, timedelta
from itertools import takewhile
from math import ceil
from typing import NamedTuple

from cronsim import CronSim

from store import extents, registry, runs
from store.database import Connection
from store.extents import Extent
from streams.quality import drift

_FIRST_ROWS, _ANOTHER_TRY = 30, 5  # the least that a first try, and one after a skip, needs
_LABELS, _CLICKS = 100, 1_000  # the least growth that counts
_ON_DRIFT = 4  # times less is enough
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 10, 6 * 3_600


class Plan(NamedTuple):
    name: str
    cron: str  # in UTC
    growth: float


class Due(NamedTuple):
    cause: runs.Cause | None  # None if it is not
    why: str
    learned: Extent  # by the last run
    news: int  # rows since then
    new_items: int


def look(connection: Connection, plan: Plan, now: datetime, watching_since: datetime) -> Due:
    """The caller has the model's turn."""
    name, last = plan.name, runs.last_completed(connection, plan.name)
    learned = (last and last.extent) or Extent()
    news = extents.news(connection, name, learned)
    items = max(0, extents.item_mark(connection, name) - learned.item_mark)

    def due(cause: runs.Cause | None, why: str) -> Due:
        return Due(cause, why, learned, news, items)

    if (retry := _retry_at(connection, name)) and now < retry:
        return due(None, f"its last training failed, and the next waits until {retry:%H:%M:%S} UTC")
    rows = "clicks" if name == "recommender" else "labels"
    fresh, grown = f"{news:,} new {rows}", ceil(plan.growth * learned.rows)
    enough = max(_CLICKS if name == "recommender" else _LABELS, grown)
    fresh += f" and {items:,} new items" if items else ""
    # Clicks count only once their items are known.
    catalogued = learned.rows >= _FIRST_ROWS and items > plan.growth * learned.item_mark
    if not runs.has_trained(connection, name):
        enough = max(_FIRST_ROWS - learned.rows, _ANOTHER_TRY, learned.rows // 5)
        if news >= enough or catalogued:
            return due("first", fresh)
    elif news >= enough or catalogued:
        return due("growth", fresh)
    elif (
        news >= enough / _ON_DRIFT
        and (live := registry.live(connection, name))
        and drift(connection, live) > 1
    ):
        return due("drift", f"{live.version} has drifted; {fresh}")
    planned = next(CronSim(plan.cron, (last.started if last else watching_since).astimezone(UTC)))
    if planned <= now:
        return due("schedule", fresh)
    wait = f"the schedule is next at {planned:%Y-%m-%d %H:%M} UTC"
    return due(None, f"{fresh}, where {enough:,} are enough; {wait}")


def _retry_at(connection: Connection, name: str) -> datetime | None:
    """Each failure in a row makes the pause four times as long."""
    own = (run for run in runs.recent(connection, name, 10) if run.cause != "command")
    completed = runs.last_completed(connection, name)
    failed = list(takewhile(lambda run: run.number > (completed.number if completed else 0), own))
    if not failed:
        return None
    pause = min(_RETRY_SECONDS * 4 ** (len(failed) - 1), _LONGEST_RETRY_SECONDS)
    return (failed[0].ended or failed[0].started) + timedelta(seconds=pause)
