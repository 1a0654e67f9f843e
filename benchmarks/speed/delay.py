"""From a click's send to its new list on the result topic, under a steady load of every kind."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice

import numpy as np

from benchmarks.speed import events, lists
from benchmarks.speed.stage import AGRISTREAM, Row, Site, Stage, wait_for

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

        def idle() -> bool:
            (status,) = site.command("status", "--json")
            return not (status["lag"] or status["backlog"] or status["outbox"])

        loads = [(5, False), (5, False), (100, False), (1_000, False), (100, True), (1_000, True)]
        for turn, (rate, training) in enumerate(loads):
            wait_for(idle, worker)
            with ExitStack() as stack:
                if training:
                    stack.enter_context(site.running(["nice", AGRISTREAM, "train", "recommender"]))
                    time.sleep(10)
                delays = _delays(stage, site, list(islice(users, rate * _SECONDS)), rate, turn)
            if turn:  # the first loads the models
                p50, p99 = 1000 * np.quantile(delays, [0.5, 0.99])
                beside = "a training" if training else ""
                yield f"| {rate:,} | {beside} | {p50:,.0f} | {p99:,.0f} |"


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
    (printed,), _ = site.finish(stage.peer("load", site.file(plan), str(rate // 50)))
    return list(printed["delays"])
