"""Scores of readings: plots that are calibrated from the stream, fallbacks, and the commands."""

import csv
import json
import random
from functools import cache

import msgspec
import pytest

from agristream.sample import fields
from models.height.model import Model
from models.training import Run, choose_device
from schemas.events import Reading
from store import backlog, plots, registry
from streams import switching
from streams.scores import Scorer

PUBLISHED = "published-abies-nephrolepis"


@cache
def artifact():
    """Learned from spruces and birches."""
    trees = [msgspec.convert(each, Reading) for each in fields.trees(random.Random(0), 400)]
    trees = [each for each in trees if "Abies" not in each.species]
    return Model.train(Model.split(trees), "default", Run(choose_device("cpu"), epochs=2)).save()


@pytest.fixture
def live(store):
    report = registry.Report("", 0, {}, True, 0, 0, 0, "cpu", 0)
    saved = artifact()
    version = registry.add(store.connection, "height", "default", report, saved.spec, saved.weights)
    switching.promote(store.connection, version)
    return store


def tree(name, plot="p", **more):
    about = {"plot_id": plot, "species": "Picea jezoensis", "dbh_cm": 25}
    return {"type": "reading", "reading_id": name, **about, **more}


def seen(store, name):
    score = store.by_id("scores")[name]
    return score["height_m"], score["height_plot_trees"]


def test_measured_heights_adjust_their_plot_at_once_and_corrections_undo_that(live):
    live.replay([tree("asked"), tree("elsewhere", "q")])
    usual = seen(live, "asked")
    live.replay([tree("a", height_m=30), tree("b", height_m=31), tree("c")])
    live.replay([{"type": "reading", "reading_id": "c", "height_m": 29}])
    height, count = seen(live, "asked")
    assert (height > usual[0] + 5, count, seen(live, "c")[1]) == (True, 3, 2)
    assert seen(live, "elsewhere") == usual
    live.replay([tree(name, "r") for name in "abc"])
    assert seen(live, "asked") == usual


def test_a_worker_rescores_a_plot_once_however_often_it_changed(live):
    for number in range(5):
        live.replay([tree(str(number), height_m=30)])
    done = []
    while count := live.pipeline.refresh(live.connection, "scores"):
        done.append(count)
    assert (done, backlog.size(live.connection)) == ([1, 5], 0)
    assert live.rows("SELECT DISTINCT body ->> 'height_plot_trees' FROM scores") == [("4",)]


def test_a_full_plot_waits_for_a_worker_but_not_for_a_reader(live, monkeypatch):
    monkeypatch.setattr(plots, "MOST", 2)
    live.replay([tree("asked")])
    live.replay([tree(name, height_m=30) for name in "abc"])
    assert live.pipeline.refresh(live.connection, "scores") == 0
    assert (seen(live, "asked")[1], backlog.size(live.connection)) == (2, 0)


def test_a_files_trees_count_in_any_order_and_once_if_stored_under_other_ids(live, monkeypatch):
    def scored(trees):
        (scorer := Scorer("cpu")).consider(trees)
        return {score.reading_id: score for score in scorer.score(live.connection, trees)}

    trees = [msgspec.convert(tree(str(n), height_m=15 + n), Reading) for n in range(8)]
    before = scored(trees)
    live.replay([tree(f"stored {n}", height_m=15 + n) for n in range(8)])
    assert scored(trees) == before
    monkeypatch.setattr(plots, "MOST", 3)
    assert scored(trees) == scored(trees[::-1]) != before


def test_the_latest_trees_of_a_large_plot_count_and_the_index_finds_them(live, monkeypatch):
    monkeypatch.setattr(plots, "MOST", 3)
    live.replay([tree(str(n), height_m=20, timestamp=1_780_000_000 + n) for n in (3, 1, 4, 0, 2)])
    live.replay([tree("undated", height_m=20)])
    with live.connection.transaction():
        live.connection.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off")
        scans = "SELECT pg_stat_get_xact_tuples_returned('trees_by_plot'::regclass)"
        before = live.rows(scans)[0][0]
        assert [each.key for each in plots.measured(live.connection, ["p"])] == ["4", "3", "2"]
        assert live.rows(scans)[0][0] - before == 3


@pytest.mark.parametrize("species", ["臭冷杉", "abies  nephrolepis (Trautv.) Maxim.", "東陵冷杉"])
def test_with_no_model_the_papers_fir_gets_its_published_curve(store, species):
    store.replay(
        [tree("fir", species=species, dbh_cm=20), tree("thick", species=species, dbh_cm=60)]
    )
    store.replay([tree("spruce")])
    fir, thick, spruce = map(store.by_id("scores").get, ("fir", "thick", "spruce"))
    assert (fir["height_m"], fir["height_model_version"], fir["flags"]) == (15.15, PUBLISHED, [])
    assert "published" in fir["notes"][0]
    assert [flag["problem"] for flag in thick["flags"]] == ["out of range"]
    assert (spruce["height_m"], spruce["notes"]) == (None, ["height: no model yet"])


def test_a_model_that_never_saw_that_fir_yields_to_the_curve_until_one_is_measured(live):
    live.replay([tree("fir", species="臭冷杉")])
    assert live.by_id("scores")["fir"]["height_model_version"] == PUBLISHED
    live.replay([tree("measured", species="Abies nephrolepis", height_m=17)])
    score = live.by_id("scores")["fir"]
    assert score["height_model_version"] == "height-1"
    assert [(flag["input"], flag["problem"]) for flag in score["flags"]] == [("species", "unseen")]


def test_a_cruise_is_filled_in_from_its_own_measured_trees_wherever_they_stand(live, url, command):
    command.env["AGRISTREAM_DATABASE_URL"] = url
    table, output = command.folder / "cruise.csv", command.folder / "filled.csv"
    rows = ["1,Picea jezoensis,250,", *["2,Picea jezoensis,250,"] * 5_000]
    rows += ["1,Picea jezoensis,250,30"] * 3
    table.write_text("\n".join(["Plot,Species,DBH (mm),Height (m)", *rows]))
    command("score", table, "--kind", "reading", "--output", output)
    with output.open(encoding="utf-8-sig") as file:
        first, second, *_ = csv.DictReader(file)
    assert [row["agristream_height_plot_trees"] for row in (first, second)] == ["3", "0"]
    assert float(first["agristream_height_m"]) > float(second["agristream_height_m"]) + 5
    assert live.export("scores") == []


@pytest.mark.parametrize(
    ("name", "measure", "trivial", "options"),
    [
        ("crop", "log_loss", "crop frequencies", ["--place", "County", "--no-paper"]),
        ("height", "rmse_m", "one curve", []),
    ],
)
def test_evaluation_has_baselines_both_splits_and_a_plot(command, name, measure, trivial, options):
    rng = random.Random(0)
    events = fields.soils(rng, 300) if name == "crop" else fields.trees(rng, 400)
    for number, each in enumerate(events):
        each["attributes"] = {"county": f"county {number % 8}"} if name == "crop" else {}
        each |= {"crop": "$\\rice$ 水稻"} if each.get("crop") == "rice" else {}
    log, plot = command.folder / "events.jsonl", command.folder / "plot.png"
    log.write_text("\n".join(map(json.dumps, events)))
    command("replay", log)
    rows = command.rows("evaluate", name, "--json", "--plot", plot, *options)
    for split in ("random", "place"):
        losses = {row["method"]: row[measure] for row in rows if row["split"] == split}
        assert losses["default"] < losses[trivial]
        assert "gradient boosting" in losses
        assert ("paper" in losses) == (name == "height")
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert "has the attribute" in command("evaluate", name, "--place", "x", status=1).stderr
