"""From a click's send to its new list on the result topic, under a steady load of every kind."""

import time
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from benchmarks.speed import events, lists
from benchmarks.speed.stage import AGRISTREAM, Row, Site, Stage, Words, wait_for

_SECONDS = 15


def table(stage: Stage) -> Iterator[str]:
    """Each click is another user's, so none shares its list with the next."""
    yield "| Clicks/s | Beside | p50, ms | p99, ms |\n| --- | --- | --- | --- |"
    known = lists.histories(lists.folder(stage, "amazon-beauty"))
    if len(known) < 1_000 * _SECONDS:
        raise lists.NoData(f"it needs {1_000 * _SECONDS:,} users")
    users = cycle(known)
    site = lists.beauty(stage)
    events.with_crop_model(site)
    with site.running([AGRISTREAM, "worker"]) as worker:

        def line(turn: int, rate: int, beside: str = "") -> str:
            wait_for(site.is_idle, worker)
            delays = _delays(stage, site, list(islice(users, rate * _SECONDS)), rate, turn)
            p50, p99 = 1000 * np.quantile(delays, [0.5, 0.99])
            return f"| {rate:,} | {beside} | {p50:,.0f} | {p99:,.0f} |"

        line(0, 5)  # loads the models
        yield from (line(turn, rate) for turn, rate in enumerate((5, 100, 500, 1_000), 1))
        each_minute: Words = ["env", "AGRISTREAM_SCHEDULE=* * * * *", AGRISTREAM]
        with site.running([*each_minute, "scheduler", "recommender", "--once"]) as scheduler:
            time.sleep(15)  # past reading the clicks
            for turn, rate in enumerate((100, 500, 1_000), 5):
                yield line(turn, rate, "a training")
            if scheduler.poll() is not None:
                raise RuntimeError("the training ended before the load did")


def _delays(stage: Stage, site: Site, users: list[str], rate: int, turn: int) -> list[float]:
    """Open loop: a delay counts from when the click was due, however late it was sent."""
    questions, readings = events.asked(1_000)[100 * turn :], events.new_soils(len(users))
    plan = list[Row]()

    def send(n: int, topic: str, key: str, event: Row) -> None:
        plan.append({"due": n / rate, "topic": topic, "key": event[key], "event": event})

    for n, user in enumerate(users):
        send(n, "clicks", "user_id", {"user_id": user, "item_id": str(1 + turn)})
        if n % 20 == 0:
            send(n, "readings", "plot_id", readings[n])
        if n % 200 == 0:
            send(n, "questions", "question_id", questions[n // 200])
    (printed,), _ = site.finish(stage.peer("load", site.file(plan), str(rate // 20)))
    return list(printed["delays"])
