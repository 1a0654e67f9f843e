"""A training run: read, train, face the gate, refit, store, and perhaps go live."""

import time
from contextlib import suppress
from functools import partial
from importlib.metadata import version as release
from typing import Any, NamedTuple

import numpy as np
import torch

from models.base import Floats, TrainedModel, model_class
from models.training import Report, Run, choose_device
from schemas.errors import AgristreamError, ModelError, RequestError, TooLittleData
from store import extents, registry, runs, switches
from store.database import Connection, DatabaseError, snapshot
from store.extents import Extent
from store.switches import Serving
from streams import gate, switching, training_data
from streams.gate import Champion, Rival
from streams.live import load
from streams.training_data import Stored


class Trained(NamedTuple):
    version: str
    outcome: runs.Outcome
    detail: str
    report: registry.Report

    @property
    def live(self) -> bool:
        return self.outcome == "promoted"


class _Occasion(NamedTuple):
    stored: Stored
    champion: registry.Version | None
    seen_by_champion: bool  # the held-out rows, so that it cannot be compared


def train(
    connection: Connection,
    name: str,
    variant: str,
    device: str,
    progress: Report,
    pretrained: str | None = None,
    cause: runs.Cause = "command",
    after: str | None = None,
) -> Trained:
    """Every model is stored, but only a default variant that passes goes live.

    It waits for its turn, and is recorded whatever becomes of it. With `after`, it learns only
    from what came after that version was trained.
    """
    run = Run(choose_device(device), report=progress, pretrained=pretrained)
    with runs.turn(connection, name, wait=True):
        floor = _floor(connection, name, after)
        number, start, extent = runs.start(connection, name, variant, cause), time.monotonic(), None
        try:
            with snapshot(connection):
                extent = extents.measure(connection, name, floor)
                occasion = _read(connection, name, floor)
            model, report = _contest(connection, name, variant, occasion, extent, run)
            report.seconds = round(time.monotonic() - start, 1)
            artifact = model.save()
            version = registry.add(
                connection, name, variant, report, artifact.spec, artifact.weights
            )
            if not runs.is_running(connection, number):  # asked last, so that no restore slips by
                registry.delete(connection, version)
                raise ModelError("the database was restored during the training: train again")
            trained = Trained(version, "refused", report.reason or "", report)
            return _publish(connection, number, name, variant, trained, occasion, device)
        except TooLittleData as reason:
            runs.end(connection, number, "skipped", str(reason), extent)
            raise
        except BaseException as error:
            known = isinstance(error, AgristreamError | DatabaseError)
            with suppress(DatabaseError):
                problem = str(error) if known else repr(error)
                runs.end(connection, number, "failed", problem.partition("\n")[0])
            raise


def assess(connection: Connection, name: str, device: str) -> tuple[str, int, dict[str, float]]:
    """The measure, how many rows are held out, and the baseline's and the live model's loss."""
    with snapshot(connection):
        (data, _), live, seen = _read(connection, name, _floor(connection, name))
    if live is None:
        raise ModelError(f"no {name} model is live: run `agristream train {name}`")
    if seen:
        raise TooLittleData(f"too few clicks have come since {live.version} was trained")
    kind = model_class(name)
    losses = {kind.baseline_name: kind.baseline_losses(data)}
    losses[live.version] = _losses(connection, live.version, data, device)
    return kind.loss_name, len(data.held_out), {k: float(v.mean()) for k, v in losses.items()}


def _read(connection: Connection, name: str, floor: int) -> _Occasion:
    champion = registry.live(connection, name)
    if champion and name == "recommender":
        with suppress(TooLittleData):
            stored = training_data.read(connection, name, champion.report.extent)
            return _Occasion(stored, champion, False)
    seen = champion is not None and name == "recommender"
    return _Occasion(training_data.read(connection, name, floor=floor), champion, seen)


def _floor(connection: Connection, name: str, after: str | None = None) -> int:
    """The mark up to which readings are left out. A version hands it on to its challengers."""
    if after is None:
        live = registry.live(connection, name)
        return live.report.extent.floor if live else 0
    if (found := registry.find(connection, after)).name != name or name not in ("crop", "height"):
        raise RequestError("--after is for crop and height, and names a version of that model")
    return found.report.extent.mark


def _losses(connection: Connection, version: str, data: Any, device: str) -> Floats:
    model = load(connection, version, device)
    assert isinstance(model, TrainedModel)
    return model.losses(data)


def _contest(
    connection: Connection, name: str, variant: str, occasion: _Occasion, extent: Extent, run: Run
) -> tuple[TrainedModel[Any, Any], registry.Report]:
    kind, ((data, marks), live, seen) = model_class(name), occasion
    rivals = [Rival(kind.baseline_name, kind.baseline_losses(data))]
    trivial, champion = rivals[0], None
    if (guessed := kind.trivial_losses(data)) is not None:
        rivals.append(trivial := Rival("the trivial guess", guessed))
        # A starter that suits this platform's oldest rows is a good model, and can be lost.
        oldest = np.argsort(marks, kind="stable")[: max(50, len(marks) // 4)]
        if lead := gate.lead(rivals[0].losses[oldest], guessed[oldest]):
            champion = Champion(rivals[0], int(marks[oldest].max()), lead)
    if live and not seen:
        rivals.append(Rival(live.version, _losses(connection, live.version, data, run.device.type)))
        champion = Champion(rivals[-1], live.report.extent.mark, live.report.lead)

    model = kind.train(data, variant, run)
    if not np.isfinite(losses := model.losses(data)).all():
        raise ModelError("training diverged: the held-out loss is not a number")
    reason, comparisons = (
        gate.against(losses, champion, trivial, marks, partial(kind.local_losses, data))
        if champion
        else gate.first(losses, rivals)
    )
    if live and seen:
        reason = f"too few clicks have come since {live.version} was trained to compare them on"
    model.refit(data, run)  # a refused one too, which may be promoted by hand
    if not all(each.isfinite().all() for each in model.network.parameters()):
        raise ModelError("training diverged: some weights are not numbers")
    return model, registry.Report(
        loss_name=kind.loss_name,
        loss=float(losses.mean()),
        rivals={rival.name: float(rival.losses.mean()) for rival in rivals},
        passed=reason is None,
        training_rows=len(data.train),
        held_out_rows=len(data.held_out),
        seed=run.seed,
        device=str(run.device),
        seconds=0,
        left_out=model.left_out,
        reason=reason,
        comparisons=comparisons,
        lead=gate.lead(losses, trivial.losses),
        extent=extent,
        configuration={
            "agristream": release("agristream"),
            "torch": str(torch.__version__),
            "threads": torch.get_num_threads(),
            "parameters": sum(each.numel() for each in model.network.parameters()),
            "question_encoder": run.pretrained if name == "questions" else None,
        },
    )


def _publish(
    connection: Connection,
    number: int,
    name: str,
    variant: str,
    trained: Trained,
    occasion: _Occasion,
    device: str,
) -> Trained:
    def obstacle(now: Serving) -> str | None:
        if variant == "paper":
            return "a paper variant goes live only when promoted"
        if now.pinned:
            return f"{now.version or 'the fallback'} is pinned"
        if now.trial:
            return f"{now.trial} is in an A/B split"
        if now.version != (occasion.champion.version if occasion.champion else None):
            return "the live version was changed during the training"
        return None

    def record(outcome: runs.Outcome, detail: str) -> Trained:
        runs.end(connection, number, outcome, detail, trained.report.extent, trained.version)
        return trained._replace(outcome=outcome, detail=detail)

    if not trained.report.passed:
        return record("refused", trained.detail)
    if why := obstacle(switches.serving(connection, name)):
        return record("held", why)
    with switching.ready_for(connection, name, trained.version, device) as now:
        if why := obstacle(now):
            return record("held", why)
        switches.add(connection, name, "gate", Serving(trained.version))
        return record("promoted", "")
