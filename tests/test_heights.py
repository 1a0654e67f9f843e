"""The default height model, on generated stands. It uses a GPU where there is one."""

import math
import random
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from models.base import Split
from models.height import features
from models.height.curve import Curve, richards
from models.height.model import Model
from models.height.plots import Calibration
from models.members import MEMBERS
from models.training import Run, choose_device
from schemas.events import Reading

RUN = Run(choose_device("auto"))
SPECIES = {"fir": (30, 0.04, 1.3), "birch": (18, 0.08, 1.0)}


def stands(seed, plots, size=20):
    rng, made = random.Random(seed), []
    for plot in range(plots):
        age, site = rng.uniform(30, 120), rng.lognormvariate(0, 0.15)
        for tree in range(size):
            species, dbh_cm = rng.choice(list(SPECIES)), 3 + rng.gammavariate(3, 7)
            a, b, c = SPECIES[species]
            grown = a * site * (age / 70) ** 0.3 * (1 - math.exp(-b * dbh_cm)) ** c
            made.append(
                Reading(reading_id=f"{seed}-{plot}-{tree}", plot_id=f"{seed}-{plot}", dbh_cm=dbh_cm,
                        species=species, attributes={"stand_age": age},
                        height_m=1.3 + grown * rng.lognormvariate(0, 0.07))
            )  # fmt: skip
    return made


@cache
def trained():
    return Model.train(Model.split(stands(0, 60)), "default", RUN)


def judged(trees, known, model=None):
    """RMSE, and the share of trees inside their interval."""
    height, low, high = np.array([e[:3] for e in (model or trained()).predict(trees, known)]).T
    truth = features.sizes(trees)[1]
    return np.sqrt(np.mean((height - truth) ** 2)), np.mean((low <= truth) & (truth <= high))


def plain_error(learned, trees):
    dbh_cm, height_m = features.sizes(trees)
    heights = features.fit_curve(*features.sizes(learned))(torch.from_numpy(dbh_cm)).numpy()
    return np.sqrt(np.mean((heights - height_m) ** 2))


def test_three_measured_trees_cut_a_new_plots_error_and_the_intervals_follow():
    new = stands(1, 150)
    three, rest = (
        [t for n, t in enumerate(new) if n % 20 < 3],
        [t for n, t in enumerate(new) if n % 20 >= 3],
    )
    (before, covered_before), (after, covered_after) = judged(rest, []), judged(rest, three)
    assert after < 0.7 * before < 0.7 * plain_error(stands(0, 60), rest)
    assert (covered_before, covered_after) == pytest.approx((0.9, 0.9), abs=0.06)


def test_with_the_diameter_alone_it_is_as_good_as_one_curve_and_the_interval_holds():
    bare = [Reading(dbh_cm=each.dbh_cm, height_m=each.height_m) for each in stands(1, 150)]
    error, covered = judged(bare, [])
    assert error < 1.05 * plain_error(stands(0, 60), bare)
    assert covered > 0.86


def test_a_tree_unlike_its_plot_is_flagged():
    known = [replace(each, dbh_cm=10.0) for each in stands(2, 1)]
    asked = [replace(known[0], reading_id="asked", dbh_cm=dbh_cm) for dbh_cm in (20, 30)]
    like, unlike = trained().predict(asked, known)
    assert (like.flags, [flag.problem for flag in unlike.flags]) == ([], ["unlike its plot"])


def test_a_trees_own_height_has_no_say():
    first, *others = stands(2, 1)
    answers = [
        trained().predict([tree], [tree, *others])[0]
        for tree in (first, replace(first, height_m=2.0))
    ]
    assert answers == trained().predict([replace(first, height_m=None)], others) * 2
    assert answers[0].plot_trees == 19


def test_a_slipped_decimal_point_moves_its_plot_little():
    first, second, *others = stands(3, 1)
    slipped = replace(second, height_m=second.height_m / 10)
    sound, moved = (trained().predict([first], [each, *others])[0] for each in (second, slipped))
    assert moved.height_m == pytest.approx(sound.height_m, rel=0.1)


def test_a_plot_far_from_all_that_were_learned_is_followed_where_its_trees_agree():
    trees = [replace(each, height_m=each.height_m * 0.4) for each in stands(7, 1, size=40)]
    assert judged(trees, trees)[0] < 0.15 * features.sizes(trees)[1].mean()


def test_a_tree_that_omits_its_stands_attributes_takes_its_plots():
    first, *others = stands(4, 1)
    assert trained().predict([replace(first, attributes={})], others) == trained().predict(
        [first], others
    )


@given(
    st.sampled_from([None, "fir", "Birch", "baobab"]),
    st.floats(-1e6, 1e6),
    st.lists(st.tuples(st.floats(0.01, 1_500), st.floats(0.01, 130)), max_size=4),
)
def test_every_curve_starts_at_breast_height_rises_and_levels_off(species, age, measured):
    def tree(name, dbh_cm, height_m=None):
        about = {"plot_id": "p", "species": species, "attributes": {"stand_age": age}}
        return Reading(reading_id=name, dbh_cm=dbh_cm, height_m=height_m, **about)

    sweep = [tree("asked", dbh_cm) for dbh_cm in [1e-30, *np.geomspace(0.01, 1_500, 40).tolist()]]
    found = trained().predict(sweep, [tree(str(n), *each) for n, each in enumerate(measured)])
    heights = [each.height_m for each in found]
    assert (heights[0], heights) == (1.3, sorted(heights))
    assert heights[-1] <= 120
    assert all(1.3 <= each.low_m <= each.height_m <= each.high_m for each in found)


def test_the_networks_form_of_a_curve_is_the_same_curve():
    curve, dbh_cm = Curve(20.689, 0.070, 1.418), torch.linspace(0.1, 200, 50)
    torch.testing.assert_close(
        richards(torch.tensor([curve.shape(15)] * 50), dbh_cm / 15)[0], curve(dbh_cm)
    )


def test_calibration_equals_the_textbooks_prediction_from_all_other_trees():
    torch.manual_seed(0)
    layer = Calibration().double()
    layer.learned.data.normal_(0, 0.3)
    groups, plots = torch.tensor([0, 0, 0, 1, 1, 2, 3, 3]), torch.tensor([0, 0, 0, 1])
    known = torch.tensor([1, 1, 0, 1, 1, 0, 1, 1]).bool()
    slopes = torch.randn(MEMBERS, 8, 3).double()
    surprise, noise = torch.randn(MEMBERS, 8).double() / 10, torch.rand(MEMBERS, 8).double() / 50
    shift, doubt, _ = layer(slopes, surprise, noise, known, groups, plots)

    between, within = layer.covariances()[:, 0, 0]
    same_plot, same_group = (x[:, None] == x for x in (plots[groups], groups))
    effects = same_plot[..., None, None] * between + same_group[..., None, None] * within
    reach = torch.einsum("ijab,jb->iaj", effects, slopes[0])
    joint = torch.einsum("ia,iaj->ij", slopes[0], reach)
    for tree in range(8):
        others = known & (torch.arange(8) != tree)
        inverse = (joint + noise[0].diag())[others][:, others].inverse()
        expected = reach[tree][:, others] @ inverse @ surprise[0, others]
        left = joint[tree, tree] - joint[tree, others] @ inverse @ joint[tree, others]
        torch.testing.assert_close((shift[0, tree], doubt[0, tree]), (expected, left))


def test_with_few_trees_it_stays_near_the_plain_curve():
    rng = random.Random(0)
    few = [
        replace(each, plot_id=None, attributes={f"noise {n}": rng.random() for n in range(10)})
        for each in stands(5, 530, size=1)
    ]
    model = Model.train(Split(few[:25], few[25:30]), "default", RUN)
    assert judged(few[30:], [], model)[0] < 1.05 * plain_error(few[:30], few[30:])


def test_diameters_alone_will_do_and_heights_that_fall_give_a_curve_that_does_not():
    trees = [
        Reading(reading_id=str(n), dbh_cm=1 + n / 5, height_m=25 - abs(n - 120) / 6)
        for n in range(200)
    ]
    model = Model.train(Model.split(trees), "default", Run(RUN.device, epochs=5))
    heights = [each.height_m for each in model.predict(trees)]
    assert heights == sorted(heights)
    assert heights[0] < 10 < 18 < heights[-1]


def test_it_answers_the_same_once_saved_and_loaded():
    loaded, trees = Model.load(trained().save(), torch.device("cpu")), stands(6, 3)
    assert loaded.predict(trees, trees[::2]) == trained().predict(trees, trees[::2])
