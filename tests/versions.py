"""Quickly trained versions, for tests of what is done with them."""

import random
from functools import cache

import torch

from agristream.sample import catalogue, fields
from models.base import model_class
from models.questions.model import starter_model
from models.training import Run
from schemas.events import Item, Reading
from store import registry
from tests.harness import decoded

CPU = torch.device("cpu")
ITEMS = catalogue.items(random.Random(0))
CLICKS = catalogue.clicks(random.Random(0), ITEMS, 150)
SOILS = fields.soils(random.Random(0), 200)
TREES = fields.trees(random.Random(0), 200)


@cache
def artifact(name, seed):
    kind = model_class(name)
    if name == "questions":
        model = kind.load(starter_model(CPU)[1].save(), CPU)
        noise = torch.Generator().manual_seed(seed)
        for weights in model.network.parameters():
            weights.data *= 1 + 0.1 * torch.randn(weights.shape, generator=noise)
        return model.save()
    if name == "recommender":
        histories = {}
        for each in CLICKS:
            histories.setdefault(each["user_id"], []).append(each["item_id"])
        data = kind.split(decoded(ITEMS, Item), histories.items())
    else:
        data = kind.split(decoded(SOILS if name == "crop" else TREES, Reading))
    return kind.train(data, "default", Run(CPU, seed, epochs=2)).save()


def add(connection, name, seed=0, loss=1.0):
    report, saved = registry.Report("", loss, {}, True, 0, 0, seed, "cpu", 0), artifact(name, seed)
    return registry.add(connection, name, "default", report, saved.spec, saved.weights)


def soils(seed, count, relabel=lambda crop: crop):
    """With ids that no other seed gives."""
    return [
        {**each, "crop": relabel(each["crop"])}
        | {key: f"{seed}-{each[key]}" for key in ("reading_id", "plot_id")}
        for each in fields.soils(random.Random(seed), count)
    ]
