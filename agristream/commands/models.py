"""The command `train`."""

from collections.abc import Callable, Sequence
from math import isnan

from agristream.services import database
from agristream.settings import Settings, read_settings
from agristream.terminal import Bar, progress, say
from schemas.errors import TooLittleData
from store import registry, runs
from store.database import Connection


def train(names: Sequence[str], variant: str, after: str | None) -> None:
    settings = read_settings()
    with database(settings) as connection:
        for name in dict.fromkeys(names):
            train_one(connection, name, variant, settings, after)


def epochs_shown(bar: Bar) -> Callable[[int, int, float], None]:
    def report(epoch: int, epochs: int, loss: float) -> None:
        note = " epochs" if isnan(loss) else f" epochs at most, held-out loss {loss:.4f}"
        bar.show(epoch, epochs, note)

    return report


def train_one(
    connection: Connection, name: str, variant: str, settings: Settings, after: str | None = None
) -> None:
    with runs.turn(connection, name) as free:
        say(f"Training {name}" + ("" if free else ", after the training that is under way"))
    try:
        with progress(name) as bar:
            from streams import training  # with PyTorch, which takes seconds

            version, outcome, why, report = training.train(
                connection,
                name,
                variant,
                settings.device,
                epochs_shown(bar),
                settings.encoder,
                after=after,
            )
    except TooLittleData as reason:
        say(f"{name} skipped: {reason}")
        return
    if report.left_out:
        say(f"Not learned, since they look like ids: {', '.join(report.left_out)}")
    fate = {"promoted": "is live", "held": "is stored"}.get(outcome, "was refused by the gate")
    say(f"{version} {fate}: {figures(report)}; {report.seconds:.0f} s on {report.device}")
    if outcome != "promoted":
        say(f"Why: {why}. `agristream models promote {version}` makes it live")


def figures(report: registry.Report) -> str:
    rivals = ", ".join(f"{loss:.4f} for {rival}" for rival, loss in report.rivals.items())
    held_out = f"on {report.held_out_rows:,} held-out rows"
    return f"{report.loss_name} {report.loss:.4f} {held_out}, against {rivals}"
