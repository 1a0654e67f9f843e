"""What an event costs on a platform, and on one ten times its size."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial

import psutil

from benchmarks.api import platform
from benchmarks.speed import events
from benchmarks.speed.stage import AGRISTREAM, Row, Site, Stage, usage, wait_for
from store.database import connect

_CLICKS, _USERS, _ITEMS, _QUESTIONS = 1_000_000, 50_000, 10_000, 10_000  # of the smaller
_IDLE_SECONDS = 10
# As the handler would store them, which would take it many minutes.
_FILL = """
    ALTER TABLE clicks DROP CONSTRAINT clicks_pkey;
    DROP INDEX clicks_user_id_timestamp_arrival_idx;
    INSERT INTO clicks (timestamp, event_id, user_id, item_id)
    SELECT to_timestamp(1700000000 + n), md5(n::text), 'u' || floor(random() * {users}),
           floor(random() * {items})::text
    FROM generate_series(1, {clicks}) AS n;
    ALTER TABLE clicks ADD PRIMARY KEY (event_id);
    CREATE INDEX ON clicks (user_id, timestamp, arrival);
    INSERT INTO users SELECT user_id, nextval('revisions'), json_agg(item_id ORDER BY timestamp)
    FROM clicks GROUP BY 1 ON CONFLICT DO NOTHING;
    TRUNCATE backlog, outbox"""


def table(stage: Stage) -> Iterator[str]:
    yield "| | 1× | 10× | Ratio |\n| --- | --- | --- | --- |"
    small, large = (dict(_figures(stage, times)) for times in (1, 10))
    for name, figure in small.items():
        yield f"| {name} | {figure:,.1f} | {large[name]:,.1f} | {large[name] / figure:.2f} |"


def _figures(stage: Stage, times: int) -> Iterator[tuple[str, float]]:
    clicks, users, items, questions = (
        stage.sized(times * each) for each in (_CLICKS, _USERS, _ITEMS, _QUESTIONS)
    )
    site, rng = stage.site(), random.Random(0)
    site.command("replay", site.file(e for e in platform(items) if e["type"] in ("item", "click")))
    site.command("train", "recommender")
    events.with_questions(site, questions)
    with connect(site.url) as connection:
        connection.execute(_FILL.format(clicks=clicks, users=users, items=items))
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")

    def new_clicks(count: int) -> list[Row]:
        made = ((rng.randrange(users), rng.randrange(items)) for _ in range(count))
        return [
            {"type": "click", "user_id": f"u{user}", "item_id": item, "timestamp": time.time()}
            for user, item in made
        ]

    seconds = _busy(partial(site.command, "replay", site.file(new_clicks(300_000))))
    yield "A click through `replay`, CPU µs", 1e6 * seconds / 300_000
    with connect(site.url) as connection:
        connection.execute("TRUNCATE backlog")
    yield from _with_worker(site, new_clicks)
    yield "`recommend`, s", 1 / site.finish([AGRISTREAM, "recommend", "u1"])[1].rate
    with connect(site.url) as connection:
        ((size,),) = connection.execute("SELECT pg_database_size(current_database())")
    yield "The database, MiB", size / 2**20


def _with_worker(site: Site, new_clicks: Callable[[int], list[Row]]) -> Iterator[tuple[str, float]]:
    def settle(topic: str, key: str, batch: list[Row]) -> None:
        site.send(topic, key, batch)
        wait_for(site.is_idle, worker)

    asked = events.asked(1_010)
    for occasion in ("From a worker's start", "From `kill -9` and a restart"):
        start = time.perf_counter()
        with site.running([AGRISTREAM, "worker"]) as worker:
            settle("clicks", "user_id", new_clicks(8))
            yield f"{occasion} to the first lists, s", time.perf_counter() - start
            if "kill" not in occasion:
                continue
            seconds = _busy(partial(settle, "clicks", "user_id", new_clicks(5_000)))
            yield "A click with its published list, CPU µs", 1e6 * seconds / 5_000
            settle("questions", "question_id", asked[:10])
            seconds = _busy(partial(settle, "questions", "question_id", asked[10:]))
            yield "A question with its published match, CPU µs", 1e6 * seconds / 1_000
            before = usage(worker, 0)
            yield "The worker's peak memory, MiB", before.peak_mib
            time.sleep(_IDLE_SECONDS)
            idle = usage(worker, 0).cpu_seconds - before.cpu_seconds
            yield "The idle worker, % of a core", 100 * idle / _IDLE_SECONDS


def _busy(work: Callable[[], object]) -> float:
    """CPU seconds of the whole machine, and so of both servers too."""
    before = psutil.cpu_times()
    work()
    after = psutil.cpu_times()
    return float(after.user + after.system - before.user - before.system)
