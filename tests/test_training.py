"""From stored events to a live model, and what that does to the answers."""

import random

import pytest
from msgspec.structs import astuple

from agristream.sample import catalogue, fields
from schemas.errors import ModelError, TooLittleData
from store import registry, runs
from streams import switching, training, training_data
from streams.live import load
from tests import versions
from tests.harness import click, question
from tests.versions import ITEMS, soils

SOILS = fields.soils(random.Random(0), 400)


def train(store, name, variant="default", **more):
    return training.train(store.connection, name, variant, "auto", lambda *_: None, **more)


def test_readings_that_waited_are_scored_when_the_first_model_arrives(store):
    both = {"type": "reading", "reading_id": "both", "ph": 5.8, "dbh_cm": 20}
    store.replay([*SOILS, both])
    assert store.by_id("scores")["both"]["notes"] == ["crop: no model yet", "height: no model yet"]
    version = train(store, "crop").version
    while store.pipeline.refresh(store.connection, "scores"):
        pass
    assert store.rows("SELECT DISTINCT body ->> 'crop_model_version' FROM scores") == [(version,)]
    score = store.by_id("scores")["both"]
    chances = [each["probability"] for each in score["crops"]]
    assert (len(chances), sum(chances)) == (6, pytest.approx(1, abs=1e-4))
    assert chances == sorted(chances, reverse=True)
    assert (score["notes"], score["height_m"]) == (["height: no model yet"], None)


def test_a_paper_variant_goes_live_only_when_promoted(store):
    store.replay(SOILS)
    version, outcome, _, report = train(store, "crop", "paper")
    assert (report.passed, outcome) == (True, "held")
    assert store.export("scores")[0]["crops"] == []
    switching.promote(store.connection, version)
    assert store.export("scores")[0]["crop_model_version"] == version


def test_a_model_of_shuffled_labels_is_refused(store):
    rng = random.Random(0)
    store.replay([{**each, "crop": rng.choice(["rice", "wheat", "maize"])} for each in SOILS])
    assert not train(store, "crop").live
    assert registry.live_version(store.connection, "crop") is None


def test_a_model_that_cannot_be_loaded_is_not_promoted(store, url, command):
    store.replay(SOILS)
    train(store, "crop")
    store.connection.execute("UPDATE models SET weights = 'junk'; DELETE FROM switches")
    command.env["AGRISTREAM_DATABASE_URL"] = url
    assert "cannot be loaded" in command("models", "promote", "crop-1", status=1).stderr
    assert registry.live_version(store.connection, "crop") is None


def test_a_damaged_model_is_an_error_that_refuses_no_event_and_spares_other_topics(store):
    store.replay(SOILS)
    train(store, "crop")
    store.connection.execute("UPDATE models SET weights = 'junk'")
    with pytest.raises(ModelError, match="cannot be loaded"):
        store.replay([{"type": "reading", "reading_id": "r", "ph": 6}])
    assert store.replay([click("u", "x", 0), question("q", "稻")]) == []
    assert store.export("dead-letters") == []


def test_a_flood_of_shuffled_labels_does_not_displace_a_good_model(store):
    store.replay(SOILS)
    good = train(store, "crop").version
    rng = random.Random(0)
    store.replay(soils(1, 1_600, lambda _: rng.choice(SOILS)["crop"]))
    _, outcome, why, report = train(store, "crop")
    assert (outcome, registry.live_version(store.connection, "crop")) == ("refused", good)
    assert report.loss < report.rivals[good]  # on junk, knowing less wins
    assert "may be junk" in why
    assert (report.extent.rows, report.configuration["parameters"] > 0) == (2_000, True)
    assert runs.recent(store.connection)[0].detail == why


@pytest.mark.parametrize(
    ("name", "outcome", "make", "wanted"),
    [
        ("crop", "crop", fields.soils, lambda row: row["crop"] in ("soybean", "peanut", "millet")),
        ("height", "height_m", fields.trees, lambda row: row["dbh_cm"] < 10),
    ],
)
def test_nor_does_a_shuffled_batch_with_a_mix_of_its_own(store, name, outcome, make, wanted):
    store.replay(make(random.Random(0), 700))
    assert train(store, name).live
    batch = [row for row in make(random.Random(1), 1_600) if wanted(row)]
    labels = random.Random(0).sample([row[outcome] for row in batch], len(batch))
    store.replay(
        {**row, outcome: label, "reading_id": f"b{n}", "plot_id": f"b{row['plot_id']}"}
        for n, (row, label) in enumerate(zip(batch, labels, strict=True))
    )
    assert "may be junk" in train(store, name).detail


def test_after_a_change_of_rule_the_past_can_be_left_out_for_good(store):
    store.replay(soils(0, 1_000))
    old = train(store, "crop").version
    store.replay(soils(1, 300, lambda crop: {"rice": "wheat", "wheat": "rice"}.get(crop, crop)))
    trained = train(store, "crop", after=old)
    assert (trained.outcome, trained.report.extent.rows) == ("promoted", 300)
    assert training.assess(store.connection, "crop", "cpu")[1] == trained.report.held_out_rows


def test_clicks_that_waited_for_their_items_count_as_new(store):
    store.replay(ITEMS[:60] + catalogue.clicks(random.Random(0), ITEMS, 400))
    assert train(store, "recommender").live
    store.replay(ITEMS)
    trained = train(store, "recommender")
    # Which one wins is chance: the champion ranks new items well by their metadata.
    assert trained.live or "is not clearly better than recommender-1" in trained.detail
    assert ("recommender-1", "new", 100) in {astuple(c)[:3] for c in trained.report.comparisons}


def test_no_training_undoes_a_rollback(store):
    switching.promote(store.connection, first := versions.add(store.connection, "crop"))
    switching.promote(store.connection, versions.add(store.connection, "crop"))
    switching.roll_back(store.connection, "crop")
    store.replay(soils(1, 300, lambda crop: f"new {crop}"))
    _, outcome, why, report = train(store, "crop")
    assert (report.passed, outcome, why) == (True, "held", f"{first} is pinned")
    assert registry.live_version(store.connection, "crop") == first


def test_a_recommender_is_judged_on_unlearned_clicks_and_then_learns_them_all(store):
    rng = random.Random(0)
    store.replay(ITEMS + (clicks := catalogue.clicks(rng, ITEMS, 200)))
    good = train(store, "recommender").version
    learned = load(store.connection, good, "cpu")._cooccurrence["clicks"][:, 0].sum()
    assert learned == sum(map(len, store.sequences().values())) < len(clicks)
    with pytest.raises(TooLittleData, match="too few clicks have come since"):
        training.assess(store.connection, "recommender", "cpu")

    store.replay([click(f"bot{n % 400}", rng.choice(ITEMS)["item_id"], n) for n in range(2_400)])
    extent = registry.find(store.connection, good).report.extent
    held = training_data.read(store.connection, "recommender", extent).data.keys
    assert len(held) > 100 and all(user.startswith("bot") for user in held)
    assert train(store, "recommender").outcome == "refused"
