"""How good the crop and height models are on the stored readings."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
from rich.table import Table

from agristream import field_plots
from agristream.commands.evaluation import live_model
from agristream.commands.models import epochs_shown
from agristream.plots import plotted
from agristream.services import database
from agristream.settings import read_settings
from agristream.terminal import progress, say, screen, write_lines
from models import trials
from models.training import Run, choose_device
from schemas.errors import TooLittleData
from store import registry
from streams import training_data

_SPLITS = {"random": "Tested on random readings", "place": "Tested on whole places"}
_TITLES = {
    "top3": "Top 3",
    "rmse_m": "RMSE, m",
    "mae_m": "MAE, m",
    "bias_m": "Bias, m",
    "coverage": "In 90% interval",
}


def evaluate(name: str, place: str | None, paper: bool, plot: Path | None, as_json: bool) -> None:
    settings, found = read_settings(), dict[str, list[Any]]()
    compare = import_module(f"models.{name}.evaluation").evaluate
    with plotted(plot) as figure:
        with database(settings) as connection:
            stored = training_data.read(connection, name).data
            live = registry.live_version(connection, name)
        readings = stored.train + stored.held_out
        placed = (
            trials.with_places(readings, place) if place else [(r, r.plot_id) for r in readings]
        )
        if live and not as_json:
            live_model(name)
        for split, title in _SPLITS.items():
            try:
                data = trials.split(placed, by_place=split == "place")
                with progress(title) as bar:
                    run = Run(choose_device(settings.device), report=epochs_shown(bar))
                    found[title] = list(compare(data, run, paper))
            except TooLittleData as reason:
                say(f"The {split} split is skipped: {reason}")
                continue
            rows = [msgspec.structs.asdict(each.figures) for each in found[title]]
            if as_json:
                about = {"split": split, "rows": len(data.held_out)}
                write_lines(msgspec.json.encode(about | row) for row in rows)
            else:
                _show(f"{title} ({len(data.held_out):,} rows)", rows)
        if not found:
            raise TooLittleData("there are too few readings to evaluate on")
        if figure:
            (field_plots.crops if name == "crop" else field_plots.heights)(figure, found)


def _show(title: str, rows: Sequence[dict[str, Any]]) -> None:
    screen.print(f"\n{title}", style="bold")
    titles = (_TITLES.get(name, name.replace("_", " ").capitalize()) for name in rows[0])
    table = Table(*titles, box=None)
    for method, *figures in (row.values() for row in rows):
        table.add_row(method, *("-" if each is None else f"{each:.3f}" for each in figures))
    screen.print(table)
