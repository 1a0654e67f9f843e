"""The papers' crop and height models and what all networks share, on generated data."""

import copy
import itertools
import random
from functools import cache

import msgspec
import numpy as np
import pytest
import torch

from agristream import sample
from models import NAMES
from models.adam import Adam
from models.base import model_class
from models.columns import Columns
from models.crop.model import soil_rows
from models.crop.paper.features import Encoding, deduplicate, oversample
from models.crop.paper.network import FTRL
from models.gpu import within_memory
from models.height.curve import Curve
from models.height.features import fit_curve
from models.layers import BiLSTM
from models.training import Run, choose_device
from models.word2vec import DIMENSIONS, counted_vectors
from schemas.errors import ModelError, TooLittleData
from schemas.events import Reading

RUN = Run(choose_device("auto"))  # so these tests use a GPU where there is one
CPU = torch.device("cpu")


@cache
def stored(kind):
    events = sample.events(seed=1)
    return [msgspec.convert(event, kind) for event in events if event["type"] == kind.kind()]


@cache
def trained(name, variant="paper"):
    data = model_class(name).split(stored(Reading))
    return model_class(name).train(data, variant, RUN), data


@pytest.mark.parametrize("name", ["crop", "height"])
def test_a_paper_model_beats_its_baseline_and_is_the_same_once_saved_and_loaded(name):
    model, data = trained(name)
    assert model.losses(data).mean() < 0.9 * model.baseline_losses(data).mean()
    loaded = type(model).load(model.save(), CPU)
    assert loaded.losses(data).mean() == pytest.approx(model.losses(data).mean(), abs=2e-3)
    assert loaded.save() == model.save()


@pytest.mark.parametrize("name", NAMES)
def test_no_data_is_a_skip(name):
    with pytest.raises(TooLittleData):
        model_class(name).split(*[[]] * (2 if name in ("recommender", "questions") else 1))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_gpu_that_is_not_there_is_a_clear_error():
    with pytest.raises(ModelError, match="sees no GPU"):
        choose_device("cuda")


def test_a_batch_too_large_for_memory_is_halved_and_no_row_is_lost_or_repeated():
    done, refused = [], []

    def work(rows, room=3):
        if len(rows) > room:
            refused.append(len(rows))
            raise torch.OutOfMemoryError
        done.extend(rows)

    within_memory(work, np.split(np.arange(30), 3))
    assert (done, refused) == (list(range(30)), [10, 5])
    with pytest.raises(ModelError, match="no memory for even one row"):
        within_memory(lambda rows: work(rows, room=0), [np.arange(5)])


@pytest.mark.parametrize("decay", [0, 0.3])
def test_adam_steps_as_pytorchs_class_does(decay):
    ours = torch.nn.Linear(3, 2).to(RUN.device)
    ours.unused = torch.nn.Parameter(torch.ones(1, device=RUN.device))
    theirs, inputs = copy.deepcopy(ours), torch.randn(8, 3, device=RUN.device)
    both = Adam(ours, decay=decay), torch.optim.AdamW(theirs.parameters(), weight_decay=decay)
    for rate in (0.1, 0.03, 0.01):
        both[0].param_groups[0]["lr"].fill_(rate)
        both[1].param_groups[0]["lr"] = rate
        for network, optimizer in zip((ours, theirs), both, strict=True):
            network.zero_grad()
            network(inputs).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_counted_vectors_are_alike_for_tokens_in_like_company():
    tokens, vectors = counted_vectors(["xay", "xby", "pcq", "z"], seed=0)
    by_token = dict(zip(tokens, vectors, strict=True))
    assert vectors.shape == (8, DIMENSIONS)
    assert by_token["a"] @ by_token["b"] > 0.1 > abs(by_token["a"] @ by_token["c"])
    assert np.isfinite(counted_vectors(["a", "b"], seed=0)[1]).all()


def test_the_bilstm_equals_pytorchs_on_each_unpadded_sequence():
    ours, theirs = BiLSTM(3, 4), torch.nn.LSTM(3, 4, bidirectional=True, batch_first=True)
    reverse = {f"{name}_reverse": value for name, value in ours.backwards.state_dict().items()}
    theirs.load_state_dict(ours.forwards.state_dict() | reverse)
    steps, lengths = torch.randn(3, 5, 3), [5, 2, 1]
    states = ours(steps, torch.arange(5) < torch.tensor(lengths)[:, None])
    for row, length in enumerate(lengths):
        torch.testing.assert_close(states[row, :length], theirs(steps[row, :length])[0])


class TestCrop:
    @pytest.mark.parametrize("field", ["land_type", "soil_type"])
    def test_the_wide_part_alone_learns_a_cross_with_the_previous_crop(self, field):
        """The crop is a Latin square of two classes, so neither says anything by itself."""
        rng, crops = random.Random(0), ["maize", "rice", "wheat", "millet"]
        readings = [
            Reading(reading_id=str(n), ph=rng.uniform(5, 8), previous_crop=crops[before],
                    crop=crops[(before + kind) % 4], **{field: f"class {kind}"})
            for n, (_, before, kind) in enumerate(itertools.product(range(60), range(4), range(4)))
        ]  # fmt: skip
        model = model_class("crop").train(data := model_class("crop").split(readings), "paper", RUN)

        def accuracy():
            best = [ranked.crops[0].crop for ranked in model.predict(data.held_out)]
            return np.mean(
                [crop == each.crop for crop, each in zip(best, data.held_out, strict=True)]
            )

        assert accuracy() == 1
        for parameter in model.network.deep.parameters():
            parameter.data.zero_()
        assert accuracy() == 1
        model.spec.encoding.wide = [f if "," not in f else "" for f in model.spec.encoding.wide]
        model.spec.encoding.wide = [
            f or f"gone {n}" for n, f in enumerate(model.spec.encoding.wide)
        ]
        assert accuracy() < 0.5

    def test_gaps_get_the_mean_and_values_their_rank(self):
        rows = [{"phosphorus": value} for value in (1, 2, 3, 4, 990)]
        columns = Columns.fit(rows, ())
        encoding = Encoding.fit(columns, columns.table(rows))
        table = columns.table([{"phosphorus": 3}, {"phosphorus": 5000}, {"ph": 6}])
        assert encoding.filled(table).numbers.ravel().tolist() == [3, 5000, 200]
        ranks = encoding.inputs(columns, table).numbers.ravel()
        assert ranks == pytest.approx([0.5, 1, 0.8], abs=0.01)

    @pytest.mark.parametrize("fields", [["ph"], ["soil_type"], ["ph", "soil_type"]])
    def test_smote_balances_the_rows_that_remain_after_deduplication(self, fields):
        values = [{"ph": 4 + n / 10, "soil_type": f"soil {n}"} for n in range(12)]
        readings = [Reading(**{name: each[name] for name in fields}) for each in values] * 3
        crops = np.array(([0] * 9 + [1] * 2 + [2]) * 3)
        rows = soil_rows(readings)
        table, crops = deduplicate(Columns.fit(rows, ["soil_type"]).table(rows), crops)
        assert np.bincount(crops).tolist() == [9, 2, 1]
        assert np.bincount(oversample(table, crops, seed=0)[1]).tolist() == [9, 9, 1]

    def test_ftrl_takes_the_published_step_and_keeps_weak_weights_at_zero(self):
        weights = torch.zeros(2, requires_grad=True)
        weights.grad = torch.tensor([2.0, 0.4])
        FTRL([weights], alpha=0.5, beta=1, l1=0.5, l2=1).step()
        assert weights.tolist() == pytest.approx([-(2 - 0.5) / ((1 + 2) / 0.5 + 1), 0])


class TestHeight:
    def test_least_squares_recovers_the_papers_curve(self):
        curve, dbh_cm = Curve(20.689, 0.070, 1.418), torch.linspace(1, 40, 80)
        assert fit_curve(dbh_cm.numpy(), curve(dbh_cm).numpy()) == pytest.approx(curve, rel=1e-3)

    def test_the_papers_output_layer_is_frozen_non_negative_and_without_bias(self):
        model, data = trained("height")
        *_, activation, last = model.network.layers
        assert isinstance(activation, torch.nn.Softplus)
        assert last.bias is None
        assert last.weight.min() >= 0
        trees = np.array([(each.dbh_cm, each.height_m) for each in data.train], dtype=np.float32)
        assert model.network.curve == pytest.approx(fit_curve(*trees.T))
