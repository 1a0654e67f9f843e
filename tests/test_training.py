"""From stored events to a live model, and what that does to the answers."""

import random

import pytest

from agristream.sample import fields
from schemas.errors import ModelError
from store import registry
from streams import switching, training
from tests.harness import click, question

SOILS = fields.soils(random.Random(0), 400)


def train(store, name, variant="default"):
    return training.train(store.connection, name, variant, "auto", lambda *_: None)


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
