"""The gate's decisions on made-up losses, where the truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams import gate
from streams.gate import Champion, Rival

OLD = 400  # rows that came before the champion was trained


def reason(*stretches, lead=0.4, seed=0, local=1.0):
    """Each stretch has rows, and the challenger's and the champion's loss; the trivial one is 1."""
    rng, counts = np.random.default_rng(seed), [count for count, *_ in stretches]
    ours, theirs = np.repeat([losses for _, *losses in stretches], counts, 0).T
    ours, theirs, trivial = (
        each + rng.normal(0, 0.2, len(ours)) for each in (ours, theirs, np.ones(len(ours)))
    )
    order = rng.permutation(len(ours))  # held-out rows come in the order of their keys
    champion = Champion(Rival("champion", theirs[order]), OLD, lead)
    guess = Rival("trivial", trivial[order])
    return gate.against(
        ours[order], champion, guess, order + 1, lambda rows: local * guess.losses[rows]
    ).reason


def test_a_first_model_needs_a_standard_error_over_each_rival():
    losses, noise = np.ones(100), np.tile([-1.0, 1.0], 50)
    weak, close = Rival("weak", losses + noise + 0.2), Rival("close", losses + noise + 0.05)
    assert gate.first(losses, [weak]).reason is None
    assert gate.first(losses, [weak, close]).reason == (
        "it is not clearly better than close on all 100 held-out rows (gain +0.0500 ± 0.1005)"
    )


@pytest.mark.parametrize(
    ("stretches", "refusal"),
    [
        ([(OLD, 0.4, 0.5), (200, 0.4, 0.5)], None),
        ([(OLD, 0.4, 0.5)], None),  # nothing is new, but it has learned more
        ([(OLD, 0.9, 0.5), (200, 0.7, 1.5)], None),  # the world has changed
        ([(OLD, 0.5, 0.5), (2_000, 0.9, 0.95)], None),  # it has become harder, but is no junk
        ([(OLD, 0.6, 0.5), (200, 0.6, 0.5)], "not clearly better than champion"),
        ([(OLD, 0.9, 0.5), (2_000, 1.02, 2)], "not clearly better than trivial"),
        ([(OLD, 0.7, 0.5), (900, 0.4, 0.5), (400, 1.1, 2)], "those may be junk"),
        ([(OLD, 0.8, 0.5), (600, 1.05, 2), (400, 0.8, 0.5)], "clearly worse than champion"),
        ([(OLD, 0.8, 0.5), (2_000, 1.02, 2), (300, 0.8, 0.5)], "less than a third"),
    ],
)
def test_what_passes(stretches, refusal):
    found = reason(*stretches)
    assert refusal in found if refusal else found is None


def test_learning_only_a_batchs_own_mix_passes_only_if_it_does_no_harm():
    assert "from those rows alone" in reason((OLD, 0.6, 0.5), (200, 0.5, 2), local=0.5)
    assert reason((OLD, 0.45, 0.5), (200, 0.5, 2), local=0.5) is None


def test_an_equal_challenger_seldom_passes_by_luck():
    passed = sum(reason((OLD, 0.5, 0.5), (200, 0.5, 0.5), seed=n) is None for n in range(400))
    assert 0 < passed < 40


@given(st.lists(st.floats(0, 9), min_size=5, max_size=80), st.integers(0, 90))
def test_a_copy_of_the_champion_never_passes(losses, mark):
    losses = np.array(losses)
    champion = Champion(Rival("champion", losses), mark, 0.1)
    found = gate.against(
        losses,
        champion,
        Rival("trivial", losses + 1),
        np.arange(len(losses)),
        lambda rows: losses[rows] + 1,
    )
    assert "not clearly better than champion" in found.reason
