"""The default crop model, on generated soils. It uses a GPU where there is one."""

import random
from functools import cache

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agristream.sample import fields
from models.base import Split
from models.crop import forest
from models.crop.model import Model, labels_of, log_losses, soil_rows
from models.crop.serving import Served, product
from models.gpu import on
from models.members import MEMBERS, unseen_rows
from models.training import Run, choose_device
from schemas.events import Reading

RUN = Run(choose_device("auto"))
BRIEF = Run(RUN.device, epochs=3)


def soils(seed, count):
    rng = random.Random(seed)
    return [
        msgspec.convert({**each, "attributes": {"noise": rng.random()}}, Reading)
        for each in fields.soils(rng, count)
    ]


@cache
def trained():
    """With a row number that gives the crop away, as in a table that is sorted by crop."""
    readings = sorted(soils(0, 900), key=lambda each: each.crop)
    for number, each in enumerate(readings):
        each.attributes["entry"] = float(number)
    return Model.train(data := Model.split(readings), "default", RUN), data


def judged(readings):
    """Accuracy, the mean probability of the best crop, and log loss."""
    model = trained()[0]
    chances, labels = model.chances(readings), labels_of(readings, model.spec.crops)
    right = chances.argmax(1) == labels
    return right.mean(), chances.max(1).mean(), log_losses(chances, labels).mean()


def test_it_ranks_new_soils_well_and_knows_how_well():
    accuracy, confidence, _ = judged(soils(1, 1_000))
    assert accuracy > 0.85
    assert confidence == pytest.approx(accuracy, abs=0.04)
    assert trained()[0].left_out == ["attributes.entry"]


@pytest.mark.parametrize("kept", [["ph"], ["soil_type"], ["phosphorus", "potassium"]])
def test_with_most_inputs_missing_it_is_still_calibrated_and_beats_the_frequencies(kept):
    readings = [
        Reading(crop=each.crop, **{name: getattr(each, name) for name in kept})
        for each in soils(2, 1_000)
    ]
    accuracy, confidence, loss = judged(readings)
    assert confidence == pytest.approx(accuracy, abs=0.12)
    assert loss < Model.baseline_losses(Split(trained()[1].train, readings)).mean() - 0.15


def test_the_drivers_are_the_inputs_that_the_ranking_rests_on():
    model, readings = trained()[0], soils(3, 300)
    rankings = model.predict(readings)
    named = [driver.input for each in rankings for driver in each.drivers]
    assert all(each.drivers for each in rankings)
    assert named.count("attributes.noise") < 0.03 * len(named)

    def best_chance_without(names):
        chances = model.chances(
            [
                replace(each, **{name: None}) if "." not in name else each
                for each, name in zip(readings, names, strict=True)
            ]
        )
        best = [model.spec.crops.index(each.crops[0].crop) for each in rankings]
        return chances[np.arange(len(best)), best].mean()

    first = best_chance_without([each.drivers[0].input for each in rankings])
    others = [best_chance_without([name] * len(readings)) for name in model.spec.columns.names]
    assert first < min(others)


def test_an_answer_is_the_same_alone_and_once_saved_and_loaded():
    model, readings = trained()[0], soils(4, 20)
    loaded = Model.load(model.save(), torch.device("cpu"))
    alone = np.vstack([loaded.chances([each]) for each in readings])
    np.testing.assert_allclose(alone, model.chances(readings), atol=1e-4)
    assert loaded.save() == model.save()


def test_the_gate_sees_figures_of_rows_that_were_not_learned():
    """Labels that only memory could get right."""
    rng = random.Random(0)
    readings = [replace(each, crop=rng.choice("abcd")) for each in soils(5, 400)]
    model = Model.train(data := Model.split(readings), "default", RUN)
    assert model.losses(data).mean() == pytest.approx(np.log(4), abs=0.06)


def test_fields_that_each_grow_one_crop_are_learned():
    readings = [replace(each, plot_id=each.crop) for each in soils(6, 300)]
    model = Model.train(data := Model.split(readings), "default", Run(RUN.device, epochs=8))
    assert model.losses(data).mean() < 0.5 * Model.baseline_losses(data).mean()


def test_crops_that_occur_once_each_do_not_beat_their_frequencies():
    readings = [Reading(reading_id=str(n), ph=4 + n / 20, crop=f"crop {n}") for n in range(90)]
    model = Model.train(data := Model.split(readings), "default", BRIEF)
    assert model.losses(data).mean() > Model.baseline_losses(data).mean()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"ph": 5 + n % 2 + n / 1_000},
        lambda n: {"soil_type": "ab"[n % 2]},
        lambda n: {"ph": 7.0},
    ],
)
def test_a_single_column_of_any_kind_will_do(make):
    readings = [Reading(reading_id=str(n), crop="xy"[n % 2], **make(n)) for n in range(80)]
    model = Model.train(Model.split([*readings, Reading(ph=7, crop="rare")]), "default", BRIEF)
    even, odd, blank = model.predict([*readings[:2], Reading(nitrogen=1)])
    assert sum(each.probability for each in even.crops) == pytest.approx(1, abs=1e-4)
    assert (even.crops[0].crop != odd.crops[0].crop) == (make(0) != make(1))
    assert (even.informed, blank.informed, blank.drivers) == (True, False, [])


def test_kept_trees_answer_as_scikit_learns_do_and_their_steps_add_up(monkeypatch):
    monkeypatch.setattr(forest, "_GROWN", forest._KEPT)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 5)).astype("f") * [1, 1, 0, 1, 1]
    values, crops = values.astype("f"), (values[:, 0] > 0) + 2 * (values[:, 3] > 1)
    unseen = unseen_rows([None] * 300, np.zeros(300, dtype=bool), rng)
    judges = np.arange(100) % MEMBERS
    grown = forest.grow(values[:300], crops[:300], 5, unseen, (values[300:], judges), rng)
    chances = grown.forests.chances(leaves := grown.forests.leaves(torch.from_numpy(values[300:])))
    np.testing.assert_allclose(chances[np.arange(100), :, judges], grown.chances, atol=0.003)
    raised = grown.forests.contributions(leaves, torch.ones(100, dtype=torch.long), 5)
    at_roots = grown.forests.shares[grown.forests.roots, 1].float().mean((1, 2)) / 255
    torch.testing.assert_close(at_roots + raised.sum(2), chances.mean(2)[..., 1])
    assert raised.abs().sum((0, 1)).argmax() == 0


def test_an_answer_is_the_same_to_the_last_digit_in_any_batch():
    model, readings = trained()[0], soils(5, 300)
    assert [model.predict([each])[0] for each in readings] == model.predict(readings)


def test_the_serving_network_gives_pytorchs_logits_and_gradients():
    model = trained()[0]
    network, columns = model.network.network, model.spec.columns
    inputs = model.spec.encoding.inputs(columns, columns.table(soil_rows(soils(6, 50))))
    ranks, classes, wide = on(RUN.device, inputs)
    logits, explain = Served(network).explained(ranks, classes, wide)
    expected = network(ranks, classes, wide).mean(0)
    torch.testing.assert_close(logits.float(), expected, atol=1e-4, rtol=0)

    torch.manual_seed(0)
    weights, values = torch.randn_like(logits), network.spread(ranks, classes).requires_grad_()
    (network._deep(values).mean(0) * weights).sum().backward()
    shares = (values * values.grad) @ network.credit[: values.shape[1]]
    explain = Served(network).explained(ranks, classes, torch.zeros_like(wide))[1]
    errors = (explain(weights).float() - shares).abs().amax(1)
    assert (errors > 1e-3).sum() <= 2  # rounding may put a unit on the other side of its ReLU


@given(st.integers(0, 2**16), st.integers(0, 9), st.integers(0, 40), st.integers(1, 70))
def test_a_product_is_right_for_any_shape_and_alike_for_a_row_alone(seed, rows, inputs, outputs):
    torch.manual_seed(seed)
    values, weights = torch.randn(2, rows, inputs).relu(), torch.randn(2, inputs, outputs)
    found = product(values, weights)
    torch.testing.assert_close(found, values @ weights, atol=1e-4, rtol=0)
    assert torch.equal(product(values[:, -1:], weights), found[:, -1:])
