"""How good the models are on the stored events."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
from matplotlib.figure import Figure
from rich.table import Table

from agristream.commands.models import epochs_shown
from agristream.plots import plotted
from agristream.services import database
from agristream.settings import read_settings
from agristream.terminal import progress, say, screen, write_lines
from models.recommender.evaluation import LONGEST, Figures, evaluate
from models.training import Run, choose_device
from schemas.errors import MissingPackage, TooLittleData
from store import records, registry
from streams import training, training_data

_PROTOCOLS = {
    "last-two": "Last click hidden; trained without each user's last two, as papers do",
    "last": "Last click hidden; trained on all the others",
    "time": "Trained on the oldest 90% of clicks; each later user's last click hidden",
}
_MAIN = ("popularity", "item-CF", "default", "paper")


def live_model(name: str) -> None:
    settings = read_settings()
    with database(settings) as connection:
        loss_name, rows, losses = training.assess(connection, name, settings.device)
    table = Table("Method", loss_name, title=f"On {rows:,} held-out rows", box=None)
    for method, loss in losses.items():
        table.add_row(method, f"{loss:.4f}")
    screen.print(table)


def recommender(
    protocols: Sequence[Any], paper: bool, ablation: bool, plot: Path | None, as_json: bool
) -> None:
    settings, found = read_settings(), list[Figures]()
    with plotted(plot) as figure:
        with database(settings) as connection:
            items, log = list(records.items.all(connection)), training_data.click_log(connection)
            live = registry.live_version(connection, "recommender")
        if live and not as_json:
            try:
                live_model("recommender")
            except TooLittleData as reason:
                say(f"The live version is left out: {reason}")
        for protocol in dict.fromkeys(protocols):
            with progress(f"Evaluating by {protocol}") as bar:
                run = Run(choose_device(settings.device), report=epochs_shown(bar))
                figures: list[Figures] = []
                try:
                    for each in evaluate(items, log, protocol, run, paper, ablation):
                        figures.append(each)
                except (TooLittleData, MissingPackage) as reason:
                    say(f"{protocol}{', paper' if figures else ''} skipped: {reason}")
            found += figures
            if as_json:
                write_lines(map(msgspec.json.encode, figures))
            elif figures:
                _show(figures)
        if not found:
            raise TooLittleData("there are too few clicks to evaluate on")
        if figure:
            _draw(found, figure)


def _show(figures: Sequence[Figures]) -> None:
    screen.print(f"\n{_PROTOCOLS[figures[0].protocol]} ({figures[0].users:,} users)", style="bold")
    table = Table("Method", "Recall@10", "NDCG@10", "MRR@10", "Coverage", box=None)
    for each in figures:
        numbers = (f"{number:.4f}" for number in (each.recall, each.ndcg, each.mrr))
        table.add_row(each.method, *numbers, f"{each.coverage:.1%}")
    screen.print(table)


def _draw(figures: Sequence[Figures], figure: Figure) -> None:
    groups = [list(group) for _, group in groupby(figures, lambda each: each.protocol)]
    figure.set_size_inches(11, 4 * len(groups))
    for group, row in zip(groups, figure.subplots(len(groups), 2, squeeze=False), strict=True):
        for axes, measure in zip(row, ("Recall", "MRR"), strict=True):
            # The main methods first, so that they have colours of their own.
            for each in sorted(group, key=lambda each: each.method not in _MAIN):
                curve = each.recall_curve if measure == "Recall" else each.mrr_curve
                main = each.method in _MAIN
                axes.plot(
                    range(1, LONGEST + 1), curve, "o-" if main else ":", label=each.method, ms=3
                )
            axes.set(xlabel="N", ylabel=f"{measure}@N", xticks=[1, *range(5, LONGEST + 1, 5)])
            axes.set_ylim(bottom=0)
            axes.grid(alpha=0.3)
        row[0].set_title(_PROTOCOLS[group[0].protocol], loc="left", fontsize=9)
        row[1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
