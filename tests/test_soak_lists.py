"""The recommender at full size, for `make soak`. Each test prints what it measured."""

import os
import re
import time
from pathlib import Path

import numpy as np
import pytest

from models.recommender import fallback
from models.recommender.catalogue import Catalogue
from schemas.events import Item
from schemas.files import read_events
from store import backlog
from tests.harness import click, item

pytestmark = pytest.mark.soak

ITEMS, CLICKS = 200_000, 2_000_000


def skewed(rng, below, count):
    return (below ** rng.random(count)).astype(int).tolist()


def catalogue(rng):
    for n in range(ITEMS):
        words, year = [f"w{word}" for word in skewed(rng, 60_000, 88)], rng.integers(1950, 2020)
        yield item(
            n,
            title=" ".join([f"topic{n // 200}", f"series{n // 10}", *words[:8]]),
            description=" ".join(words[8:]),
            categories=[f"a{n // 10_000}>b{n // 200}", f"SDGs>{n // 200 % 17}"],
            start_date=f"{year}-01-01",
        )


def clicks(rng):
    """Twenty for each user, mostly within a series or a topic."""
    for user in range(CLICKS // 20):
        n = int(rng.integers(ITEMS))
        for step, chance in enumerate(rng.random(20)):
            near = 10 if chance < 0.3 else 200 if chance < 0.8 else ITEMS
            n = n // near * near + int(rng.integers(near))
            yield click(user, n, user + 400 * step)


def peak_gigabytes(process, done):
    peak = 0
    while process.poll() is None and not done():
        found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = int(found[1]) * 1024 / 1e9 if found else peak
        time.sleep(0.5)
    return peak


def test_200_000_items_and_2_million_clicks_train_and_serve_within_8_gb(command, store):
    rng = np.random.default_rng(0)
    for events in (catalogue(rng), clicks(rng)):
        command("replay", command.log(events))
    start, training = time.monotonic(), command.start("train", "recommender")
    trained = peak_gigabytes(training, lambda: False)
    assert "is live" in training.output()
    print(f"training: {trained:.1f} GB, {time.monotonic() - start:.0f} s")

    due, worker = backlog.size(store.connection), command.start("worker")
    served = peak_gigabytes(worker, lambda: backlog.size(store.connection) < due - 5_000)
    assert command.stop(worker) == 0
    lists = store.rows("SELECT DISTINCT body ->> 'model_version' FROM recommendations")
    assert lists == [("recommender-1",)]
    print(f"a worker: {served:.1f} GB")
    assert max(trained, served) < 8


@pytest.mark.skipif("CATALOGUE" not in os.environ, reason="CATALOGUE names no real table of items")
def test_a_real_catalogue_loads_whole_and_its_similar_items_share_topic_and_years():
    items = [entry.event for entry in read_events(Path(os.environ["CATALOGUE"]))]
    assert all(isinstance(each, Item) for each in items)
    known, rng = Catalogue(items), np.random.default_rng(0)
    asked = rng.choice(np.arange(1, len(known.items)), 300, replace=False)
    content = known.content

    def shares():
        lists = (fallback.similar(known, known.items[row].item_id, ()) for row in asked)
        return measure(np.array([known.known(e.item_id for e in each) for each in lists]))

    def measure(listed):
        years = content.time(asked[:, None], listed) > 0.5
        return np.array([content.same_topic(asked[:, None], listed).mean(), years.mean()]).round(2)

    chance, found = measure(rng.integers(1, len(known.items), (len(asked), 10))), shares()
    content.time_of_all = lambda row: 0
    timeless = shares()
    print(f"{len(items):,} items; same topic, same years: {found}")
    print(f"without time relevance {timeless}; by chance {chance}")
    assert (found > chance + 0.2).all()
    assert found[1] > timeless[1]
