"""The networks on a GPU, with the CPU as the reference. Needs only PyTorch, NumPy and pytest:

python -m pytest --noconftest tests/test_gpu.py
"""

import copy
import gc
import random
from collections.abc import Callable
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import torch

from agristream import sample
from models.crop.paper import network as crop
from models.height.paper import network as height
from models.questions import network as questions
from models.questions.alphabet import Alphabet
from models.recommender import network as recommender
from models.recommender.paper import network as paper
from models.training import Run, choose_device, device_of, infer
from schemas.errors import ModelError

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")

NAMES = ("recommender", "paper_recommender", "questions", "paper_crop", "paper_height")
CPU, GPU = torch.device("cpu"), torch.device("cuda")
ROWS = 200  # held out, and asked about


def close(name):
    """Float32's rounding, far finer than TF32's; or one step of the grid of the item vectors."""
    return {"rtol": 1e-5, "atol": 2**-11 if name == "recommender" else 1e-5}


class Case(NamedTuple):
    network: torch.nn.Module  # untrained
    train: Callable  # (network, rng, run)
    answer: Callable  # (network, row numbers)


def _browsing(rng):
    items, histories = sample.catalogue.items(rng), {}
    rows = {item["item_id"]: row for row, item in enumerate(items, 1)}
    for click in sample.catalogue.clicks(rng, items, users=500):
        histories.setdefault(click["user_id"], []).append(rows[click["item_id"]])
    return items, histories


def recommender_case(rng):
    items, histories = _browsing(rng)
    histories, shape = list(histories.values()), (len(items) + 1, recommender.TERMS)
    subjects = np.broadcast_to((np.arange(shape[0])[:, None] + 19) // 20, shape).copy()
    told = recommender.Items(np.arange(shape[0]), subjects, np.full(shape, 0.05, dtype="f"))

    def answer(network, rows):
        vectors = network.vectors(told.to(device_of(network)))
        return infer(
            lambda part: network.reader().scores([histories[rows[n]] for n in part], vectors) / 10,
            [np.arange(len(rows))],
            shape[0],
        )

    return Case(
        recommender.Network(shape[0], 11),
        lambda network, rng, run: recommender.train(
            network, told.to(run.device), histories[ROWS:], histories[:ROWS], rng, run
        ),
        answer,
    )


def paper_recommender_case(rng):
    items, histories = _browsing(rng)
    subjects = {item["categories"][0]: torch.randn(100) for item in items}
    texts = torch.stack([torch.zeros(100), *(subjects[item["categories"][0]] for item in items)])
    examples = paper.examples(list(histories.values()))
    return Case(
        paper.Network(1, 100),
        lambda network, rng, run: paper.train(
            network, texts.to(run.device), examples[ROWS:], examples[:ROWS], rng, run
        ),
        lambda network, rows: network.rank(
            [examples[row][0] for row in rows], texts.to(device_of(network))
        ),
    )


def questions_case(rng):
    pairs = sample.questions.pairs(rng, 1_500)
    alphabet = Alphabet(sorted({each for pair in pairs for each in pair["text_a"]}))
    examples = [(*map(alphabet.encode, (p["text_a"], p["text_b"])), p["label"]) for p in pairs]
    return Case(
        questions.Network(alphabet.size, 100),
        lambda network, *how: questions.train(network, examples[ROWS:], examples[:ROWS], *how),
        lambda network, rows: network.embed([examples[row][0] for row in rows]),
    )


def paper_crop_case(rng):
    soils = sample.fields.soils(rng, 1_500)

    def codes(name):
        return np.unique([soil[name] for soil in soils], return_inverse=True)[1]

    numbers = np.array([[soil["ph"] / 14] for soil in soils], dtype=np.float32)
    classes, crops = 1 + np.column_stack([codes("soil_type"), codes("land_type")]), codes("crop")

    def part(rows):
        return crop.Inputs(numbers[rows], classes[rows], classes[rows, :1]), crops[rows]

    return Case(
        crop.Network(1, classes.max(0), classes.max(), crops.max() + 1),
        lambda network, *how: crop.train(network, part(np.s_[ROWS:]), part(np.s_[:ROWS]), *how),
        lambda network, rows: network.probabilities(part(rows)[0]),
    )


def paper_height_case(rng):
    measured = [(tree["dbh_cm"], tree["height_m"]) for tree in sample.fields.trees(rng, 1_500)]
    trees = np.array(measured, dtype=np.float32).T.copy()
    return Case(
        height.Network(height.Curve(22, 0.065, 1.35), 20),
        lambda network, *how: height.train(network, trees[:, ROWS:], trees[:, :ROWS], *how),
        lambda network, rows: network.heights(trees[0, rows]),
    )


@cache
def case(name):
    torch.manual_seed(0)
    return globals()[f"{name}_case"](random.Random(0))


def train(name, device, dropout=True):
    """The network after three epochs, and its held-out loss after each."""
    network, losses = copy.deepcopy(case(name).network).to(device), []
    for layer in network.modules():
        if isinstance(layer, torch.nn.Dropout) and not dropout:
            layer.p = 0
    run = Run(device, report=lambda epoch, epochs, loss: losses.append(loss), epochs=3)
    case(name).train(network, run.start(), run)
    return network, losses


trained = cache(train)


@contextmanager
def spare_memory(megabytes):
    """Limits this process to what it holds now and so much more. Yields a count of refusals."""

    def refusals():
        return torch.cuda.memory_stats()["num_ooms"]

    gc.collect()
    torch.cuda.empty_cache()
    limit, before = torch.cuda.memory_reserved() + megabytes * 2**20, refusals()
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        yield lambda: refusals() - before
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_the_gpu_is_chosen_unless_the_cpu_is_asked_for():
    assert [choose_device(each) for each in ("auto", "cuda", "cpu")] == [GPU, GPU, CPU]


@pytest.mark.parametrize("name", NAMES)
def test_training_follows_the_cpus_course(name, monkeypatch):
    """Without dropout, whose random numbers differ between the devices."""
    monkeypatch.setattr(recommender, "_DROPOUT", 0)
    losses = train(name, GPU, dropout=False)[1]
    assert losses == pytest.approx(train(name, CPU, dropout=False)[1], rel=0.02)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("name", NAMES)
def test_graphs_train_as_single_steps_do(name, monkeypatch):
    graphed = trained(name, GPU)[1]
    monkeypatch.setattr(
        "models.training.Graphed",
        lambda step, device: lambda *batch: step(*(part.to(device) for part in batch)),
    )
    assert graphed == pytest.approx(train(name, GPU)[1], rel=2e-3)


@pytest.mark.parametrize("name", NAMES)
def test_weights_from_the_gpu_answer_alike_on_the_cpu(name):
    network, rows = trained(name, GPU)[0], np.arange(ROWS)
    expected = case(name).answer(copy.deepcopy(network).to(CPU), rows)
    np.testing.assert_allclose(case(name).answer(network, rows), expected, **close(name))


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("name", NAMES)
def test_an_answer_does_not_depend_on_its_batch(name, size):
    network, rows = trained(name, GPU)[0], np.arange(ROWS)
    parts = [case(name).answer(network, rows[n : n + size]) for n in range(0, ROWS, size)]
    np.testing.assert_allclose(
        np.concatenate(parts), case(name).answer(network, rows), **close(name)
    )


@pytest.mark.parametrize("name", NAMES)
def test_inference_survives_running_out_of_memory(name):
    many = {"recommender": 20_000, "paper_recommender": 5_000, "questions": 20_000}.get(
        name, 300_000
    )
    network, rows = trained(name, GPU)[0], np.arange(many) % ROWS
    expected = case(name).answer(network, rows)
    with spare_memory(24 if name == "paper_height" else 100) as refusals:
        np.testing.assert_allclose(case(name).answer(network, rows), expected, **close(name))
        assert refusals() > 0


@pytest.mark.parametrize("megabytes", [150, 250])
def test_training_survives_running_out_of_memory(megabytes):
    """Long questions, alike if they begin with the same character."""
    rng, losses = np.random.default_rng(0), []
    texts = rng.integers(3, 50, (600, 2, 128))
    texts[:, :, 0] = rng.integers(1, 3, (600, 2))
    pairs = [(a, b, int(a[0] == b[0])) for a, b in texts.tolist()]
    run = Run(GPU, report=lambda epoch, epochs, loss: losses.append(loss), epochs=3)
    trained("questions", GPU)  # the libraries have taken their workspaces
    run.start()
    network = questions.Network(50, 100).to(GPU)
    with spare_memory(megabytes) as refusals:
        questions.train(network, pairs[100:], pairs[:100], rng, run)
        assert refusals() > 0
    assert losses[-1] < losses[0] / 2


def test_no_memory_for_one_row_is_a_clear_error():
    network = trained("questions", GPU)[0]
    with spare_memory(0), pytest.raises(ModelError, match="no memory for even one row"):
        network.embed([[1] * 500_000])
