"""Training on stored events, and the gate that a model must pass to go live."""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from models.base import Floats, TrainedModel, beats, model_class
from models.training import Report, Run, choose_device
from schemas.errors import ModelError
from store import clicks, lexicon, records, registry
from store.clicks import Visit
from store.database import Connection
from streams.live import Live
from streams.sequences import without_repeats


def click_log(connection: Connection) -> list[tuple[str, list[Visit]]]:
    """Each user's whole sequence, with times. Equal ids share one string."""
    return [
        (user_id, [(sys.intern(item_id), when) for item_id, when in without_repeats(visits, {})])
        for user_id, visits in clicks.all_visits(connection)
    ]


def _histories(connection: Connection) -> list[tuple[str, list[str]]]:
    return [(user, [item_id for item_id, _ in visits]) for user, visits in click_log(connection)]


_STORED: dict[str, Callable[[Connection], tuple[Any, ...]]] = {
    "recommender": lambda db: (list(records.items.all(db)), _histories(db)),
    "questions": lambda db: (
        list(records.pairs.all(db)),
        list(records.questions.all(db)),
        lexicon.read(db),
    ),
    "crop": lambda db: (list(records.readings.all(db, having="crop")),),
    "height": lambda db: (list(records.readings.all(db, having="height_m")),),
}


def split(connection: Connection, name: str) -> Any:
    return model_class(name).split(*_STORED[name](connection))


class Trained(NamedTuple):
    version: str
    live: bool
    report: registry.Report


def passes(challenger: Floats, baseline: Floats, champion: Floats | None) -> bool:
    """Better than the baseline by more than a standard error, and no worse than the champion."""
    no_worse = champion is None or challenger.mean() <= champion.mean()
    return beats(challenger, baseline) and bool(no_worse)


def assess(connection: Connection, name: str, device: str) -> tuple[str, int, dict[str, float]]:
    """The measure, how many rows are held out, and the baseline's and the live model's loss."""
    if (live := Live[TrainedModel[Any, Any]](name, device).get(connection)) is None:
        raise ModelError(f"no {name} model is live: run `agristream train {name}`")
    kind = model_class(name)
    data = split(connection, name)
    losses = {kind.baseline_name: kind.baseline_losses(data), live[0]: live[1].losses(data)}
    return kind.loss_name, len(data.held_out), {k: float(v.mean()) for k, v in losses.items()}


def train(
    connection: Connection,
    name: str,
    variant: str,
    device: str,
    progress: Report,
    pretrained: str | None = None,
) -> Trained:
    """Every model is stored, but only a default variant that passes goes live."""
    start = time.monotonic()
    run = Run(choose_device(device), report=progress, pretrained=pretrained)
    kind = model_class(name)
    data = split(connection, name)
    model = kind.train(data, variant, run)

    losses, baseline = model.losses(data), kind.baseline_losses(data)
    rivals, champion = {kind.baseline_name: float(baseline.mean())}, None
    if live := Live[TrainedModel[Any, Any]](name, device).get(connection):
        champion = live[1].losses(data)
        rivals[live[0]] = float(champion.mean())
    report = registry.Report(
        loss_name=kind.loss_name,
        loss=float(losses.mean()),
        rivals=rivals,
        passed=passes(losses, baseline, champion),
        training_rows=len(data.train),
        held_out_rows=len(data.held_out),
        seed=run.seed,
        device=str(run.device),
        seconds=round(time.monotonic() - start, 1),
        left_out=model.left_out,
    )

    artifact = model.save()
    with connection.transaction():
        version = registry.add(connection, name, variant, report, artifact.spec, artifact.weights)
        if goes_live := report.passed and variant != "paper":
            registry.promote(connection, version)
    return Trained(version, goes_live, report)
