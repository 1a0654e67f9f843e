"""Live errors, click-through and its intervals."""

import math
import random
from datetime import timedelta

import pytest

from store import registry, switches
from store.database import now
from store.switches import Serving
from streams import quality, switching
from tests import versions
from tests.harness import click, item
from tests.versions import SOILS, TREES


def without(reading, outcome):
    return {key: value for key, value in reading.items() if key != outcome}


def test_an_outcome_counts_once_whichever_part_of_its_reading_comes_first(store):
    store.replay(SOILS[:10])  # before there is a model, which may then learn them
    switching.promote(store.connection, version := versions.add(store.connection, "crop"))
    whole, late, early = SOILS[10:13]
    alone = [{key: each[key] for key in ("type", "reading_id", "crop")} for each in (late, early)]
    store.replay([whole, without(late, "crop"), alone[1]])
    assert quality.report(store.connection).readings[0].rows == 1
    store.replay([alone[0], without(early, "crop"), *SOILS[:11], {**SOILS[0], "ph": 7}])
    scores = store.by_id("scores")
    chances = [
        {c["crop"]: c["probability"] for c in scores[each["reading_id"]]["crops"]}[each["crop"]]
        for each in (whole, late, early)
    ]
    (found,) = quality.report(store.connection).readings
    assert (found.version, found.rows) == (version, 3)
    assert found.loss.value == pytest.approx(-sum(map(math.log, chances)) / 3)
    store.replay([{**whole, "crop": "quinoa"}])  # a correction: the first label was wrong
    assert quality.report(store.connection).readings[0].rows == 2


def test_a_trees_own_height_has_no_say_in_its_live_error(store):
    switching.promote(store.connection, versions.add(store.connection, "height"))
    store.replay([without(TREES[0], "height_m")])
    (guess,) = store.export("scores")
    store.replay([{**TREES[0], "height_m": guess["height_high_m"] + 1}])
    (found,) = quality.report(store.connection).readings
    error = guess["height_high_m"] + 1 - guess["height_m"]
    assert (found.loss.value, found.hit_rate) == (pytest.approx(error**2), 0)


def split(store, trial, rates, users, seed=0):
    """Users differ much in how often they follow a list, so their clicks are not independent."""
    rng, serving = random.Random(seed), Serving("recommender-1", trial=trial, share=0.5)
    switches.add(store.connection, "recommender", "split", serving)
    names, at = [f"u{n}" for n in range(users)], now(store.connection).isoformat()
    tried, events = switches.in_trial(store.connection, serving, names), []
    for user in names:
        version = trial if user in tried else serving.version
        keen = rng.random() < 2 * rates[user in tried]
        for n in range(rng.randint(1, 12)):
            source = version if keen and rng.random() < 0.5 else "fallback-similar"
            events.append(click(user, f"i{n}", 0, timestamp=at, recommendation_id=f"{source}:x"))
    store.replay(events)
    return events


def test_click_through_is_counted_by_version_and_a_better_arm_is_told(store):
    events = split(store, "recommender-2", (0.15, 0.35), 400)
    before = (now(store.connection) - timedelta(hours=1)).isoformat()
    store.replay([click("early", "x", 0, timestamp=before), click("ancient", "x", 0)])
    switching.stop_split(store.connection)
    store.replay([click("u0", "after", 0, timestamp=now(store.connection).isoformat())])
    found = quality.report(store.connection)
    assert {each.version: each.clicks for each in found.click_through} == {
        "fallback-trending": 1,
        "recommender-1": found.split.control.clicks + 1,
        "recommender-2": len(events) - found.split.control.clicks,
    }
    followed = sum(each["recommendation_id"] == "recommender-2:x" for each in events)
    assert (found.split.trial.followed, found.split.until is None) == (followed, False)
    assert 0 < found.split.difference.low < 0.2 < found.split.difference.high


def test_a_new_share_starts_the_comparison_anew_and_a_stale_list_counts_for_no_one(store):
    split(store, "recommender-2", (0.1, 0.1), 50)
    serving = Serving("recommender-1", trial="recommender-2", share=0.999)
    switches.add(store.connection, "recommender", "split", serving)
    at = {"timestamp": now(store.connection).isoformat()}
    store.replay(click("u", n, 0, recommendation_id=f"recommender-{n}:x", **at) for n in (1, 2))
    found = quality.report(store.connection).split
    assert (found.control.clicks, found.trial.clicks, found.trial.followed) == (0, 1, 1)


def test_the_interval_of_two_equal_arms_holds_zero_nineteen_times_in_twenty(store):
    missed = 0
    for seed in range(100):
        split(store, f"recommender-{seed + 2}", (0.2, 0.2), 80, seed)
        difference = quality.report(store.connection).split.difference
        missed += not difference.low < 0 < difference.high
        store.connection.execute("DELETE FROM clicks; DELETE FROM users")
    assert 1 <= missed <= 10


def test_a_recommender_drifts_when_clicks_go_to_items_that_it_has_not_learned(store):
    store.replay([item("old"), item("new")])
    version = versions.add(store.connection, "recommender")
    live = registry.find(store.connection, version)
    live.report.extent = type(live.report.extent)(item_mark=1)
    store.replay([click(f"u{n}", "new" if n % 10 == 0 else "old", n) for n in range(300)])
    assert quality.drift(store.connection, live) == pytest.approx(0.5)
    store.replay([click(f"v{n}", "new", n) for n in range(100)])
    assert quality.drift(store.connection, live) > 1
