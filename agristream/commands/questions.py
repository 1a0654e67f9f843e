"""The lexicon, and how good the question model is."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from rich.table import Table

from agristream.commands.models import epochs_shown
from agristream.services import database
from agristream.settings import read_settings
from agristream.terminal import progress, say, screen, write_lines
from models.questions.lexicon import Lexicon
from schemas.errors import FileError, TooLittleData
from schemas.events import Pair
from schemas.files import read_all
from schemas.lexicon import read_lexicon
from schemas.options import NO_OPTIONS, TableOptions
from store import lexicon

if TYPE_CHECKING:
    from models.questions.evaluation import Figures


def show_lexicon() -> None:
    with database(read_settings()) as connection:
        write_lines(map(msgspec.json.encode, lexicon.read(connection)))


def load_lexicon(path: Path | None, options: TableOptions = NO_OPTIONS) -> None:
    """With no file, no terms are added."""
    entries = read_lexicon(path, options) if path else []
    Lexicon(entries)  # refuses what could not be used
    with database(read_settings()) as connection:
        old = lexicon.replace(connection, entries)
    if old == entries:
        say("The lexicon is unchanged")
    else:
        say(f"{len(entries):,} added rows replace {len(old):,}; every question is matched again")


def read_question(text: str) -> None:
    with database(read_settings()) as connection:
        meaning = Lexicon(lexicon.read(connection)).read(text)
    terms = zip(meaning.words, meaning.terms, strict=True)
    write_lines(msgspec.json.encode({"word": word, **term._asdict()}) for word, term in terms)


def evaluate(
    test_file: Path | None, options: TableOptions, paper: bool, plot: Path | None, as_json: bool
) -> None:
    from agristream.plots import plotted
    from models.questions import evaluation
    from models.questions.model import Model, labelled, starter_model
    from models.training import Run, choose_device
    from streams import training_data
    from streams.live import Live

    settings, given = read_settings(), test_file and list(read_all(test_file, Pair, options))
    if test_file and len({pair.label for pair in given or ()}) < 2:
        raise FileError(f"{test_file.name} needs pairs with both labels, 0 and 1")
    device = choose_device(settings.device)
    with plotted(plot) as figure:
        with database(settings) as connection:
            live = Live[Model]("questions", settings.device).get(connection)
            try:
                data, source = training_data.read(connection, "questions").data, "held-out"
            except TooLittleData as reason:
                say(f"Model-written pairs stand in for the platform's own: {reason}")
                data = evaluation.written_data(Lexicon(lexicon.read(connection)))
                source = "model-written held-out"
        test = labelled(given, data.lexicon) if given else data.held_out
        models = dict([starter_model(device), *([live] if live else [])])
        with progress("Evaluating") as bar:
            run = Run(device, report=epochs_shown(bar))
            found = list(evaluation.evaluate(data, test, models, run, paper))
        title = f"On {len(test):,} " + ("given pairs" if given else f"{source} pairs")
        if as_json:
            write_lines(msgspec.json.encode(figures) for figures, _ in found)
        else:
            _show(title, [figures for figures, _ in found])
        if figure:
            axes = figure.subplots()
            for figures, (precision, recall) in found:
                axes.plot(recall, precision, label=figures.method)
            axes.set(title=title, xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
            axes.grid(alpha=0.3)
            axes.legend(loc="lower left")


def _show(title: str, found: Sequence[Figures]) -> None:
    """One column for each method."""
    table = Table("", *(each.method for each in found), title=title, box=None)
    columns = [msgspec.to_builtins(each) for each in found]
    for column in columns:
        for average in ("macro", "weighted"):
            column |= {f"{average} {name}": value for name, value in column.pop(average).items()}
    for name in list(columns[0])[2:]:
        cells = ("-" if each[name] is None else f"{each[name]:.3f}" for each in columns)
        table.add_row(name.replace("_", " ").replace("f1", "F1"), *cells)
    screen.print(table)
