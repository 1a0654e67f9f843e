"""Training, listing and promoting models."""

from collections.abc import Callable, Sequence
from math import isnan

import msgspec
from rich.table import Table

from agristream.services import database
from agristream.settings import Settings, read_settings
from agristream.terminal import Bar, progress, say, screen, write_lines
from schemas.errors import TooLittleData
from store import registry
from store.database import Connection
from streams.live import load


def train(names: Sequence[str], variant: str) -> None:
    settings = read_settings()
    with database(settings) as connection:
        for name in dict.fromkeys(names):
            train_one(connection, name, variant, settings)


def epochs_shown(bar: Bar) -> Callable[[int, int, float], None]:
    def report(epoch: int, epochs: int, loss: float) -> None:
        note = " epochs" if isnan(loss) else f" epochs at most, held-out loss {loss:.4f}"
        bar.show(epoch, epochs, note)

    return report


def train_one(connection: Connection, name: str, variant: str, settings: Settings) -> None:
    say(f"Training {name}")
    try:
        with progress(name) as bar:
            from streams import training  # with PyTorch, which takes seconds

            version, live, outcome = training.train(
                connection, name, variant, settings.device, epochs_shown(bar), settings.encoder
            )
    except TooLittleData as reason:
        say(f"{name} skipped: {reason}")
        return
    if outcome.left_out:
        say(f"Not learned, since they look like ids: {', '.join(outcome.left_out)}")
    if live:
        fate = "is live"
    elif variant == "paper":
        fate = f"is stored (`agristream models promote {version}` makes it live)"
    else:
        fate = "was refused by the gate"
    say(f"{version} {fate}: {_figures(outcome)}; {outcome.seconds:.0f} s on {outcome.device}")


def _figures(report: registry.Report) -> str:
    rivals = ", ".join(f"{loss:.4f} for {rival}" for rival, loss in report.rivals.items())
    held_out = f"on {report.held_out_rows:,} held-out rows"
    return f"{report.loss_name} {report.loss:.4f} {held_out}, against {rivals}"


def show(as_json: bool) -> None:
    with database(read_settings()) as connection:
        versions = registry.versions(connection)
    if as_json:
        write_lines(map(msgspec.json.encode, versions))
    elif not versions:
        say("No model has been trained: run `agristream train`")
    else:
        table = Table("Version", "Variant", "Live", "Gate", "Trained (UTC)", "Figures", box=None)
        table.columns[0].no_wrap = True
        for each in versions:
            marks = "yes" if each.live else "", "passed" if each.report.passed else "refused"
            trained = f"{each.trained_at:%Y-%m-%d %H:%M}"
            table.add_row(each.version, each.variant, *marks, trained, _figures(each.report))
        screen.print(table)


def promote(version: str) -> None:
    with database(read_settings()) as connection:
        load(connection, version, "cpu")  # one that cannot be loaded would stop the workers
        registry.promote(connection, version)
    say(f"{version} is live")
