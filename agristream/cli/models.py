"""The commands that train, compare and choose models."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agristream.cli import versions
from agristream.cli.options import Json, Model
from agristream.table_options import reads_tables
from models import NAMES
from schemas.errors import RequestError
from schemas.options import NO_OPTIONS, TableOptions

app = typer.Typer()

Variant = StrEnum("Variant", ["default", "paper"])
Protocol = StrEnum("Protocol", ["last-two", "last", "time"])


@app.command()
def train(
    models: Annotated[list[Model] | None, typer.Argument(help="By default all four.")] = None,
    variant: Annotated[
        Variant, typer.Option(help="A paper variant waits for `models promote`.")
    ] = Variant.default,
    after: Annotated[
        str | None,
        typer.Option(help="A crop or height version: learn only from readings that came later."),
    ] = None,
) -> None:
    """Train on the stored events. A model that passes the gate goes live."""
    from agristream.commands import models as commands

    if after and len(models or NAMES) != 1:
        raise RequestError("--after needs one model, as in `train crop --after crop-3`")
    commands.train([str(name) for name in models or NAMES], str(variant), after)


@app.command()
def scheduler(
    models: Annotated[list[Model] | None, typer.Argument(help="By default all four.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Train what is due now, and exit.")] = False,
) -> None:
    """Retrain on a schedule, on enough new data and on drift, until stopped."""
    from agristream.commands import scheduler

    scheduler.run([str(name) for name in dict.fromkeys(models or NAMES)], once)


app.add_typer(versions.app, name="models")


@app.command()
@reads_tables
def evaluate(
    model: Model,
    protocol: Annotated[
        list[Protocol] | None, typer.Option(help="Repeatable. By default last-two and time.")
    ] = None,
    paper: Annotated[bool, typer.Option(help="Train the paper's variant too.")] = True,
    ablation: Annotated[bool, typer.Option("--ablation", help="Leave out each signal.")] = False,
    pairs: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Labelled pairs to test questions on."),
    ] = None,
    options: TableOptions = NO_OPTIONS,
    place: Annotated[
        str | None, typer.Option(help="The attribute that names a reading's place; else plot_id.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="For the curves: .png, .svg or .pdf.")
    ] = None,
    json: Json = False,
) -> None:
    """Compare a model with its baselines. What is trained for that is not stored."""
    if model != "recommender" and (protocol or ablation):
        raise RequestError("--protocol and --ablation are for the recommender")
    if model != "questions" and pairs:
        raise RequestError("--pairs is for questions")
    if model not in ("crop", "height") and place:
        raise RequestError("--place is for crop and height")
    if options != NO_OPTIONS and not pairs:
        raise RequestError("the options for tables are for --pairs")
    if model == "questions":
        from agristream.commands import questions

        return questions.evaluate(pairs, options, paper, plot, json)
    if model != "recommender":
        from agristream.commands import field_evaluation

        return field_evaluation.evaluate(str(model), place, paper, plot, json)
    from agristream.commands import evaluation

    protocols = [str(each) for each in protocol or ("last-two", "time")]
    return evaluation.recommender(protocols, paper, ablation, plot, json)


lexicon_app = typer.Typer()
app.add_typer(lexicon_app, name="lexicon")


@lexicon_app.callback(invoke_without_command=True)
def list_terms(context: typer.Context) -> None:
    """List the terms that were added to the lexicon, load others, or try them out."""
    from agristream.commands import questions

    if context.invoked_subcommand is None:
        questions.show_lexicon()


@lexicon_app.command("load")
@reads_tables
def load_terms(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="With category, name and synonyms.")
    ],
    options: TableOptions = NO_OPTIONS,
) -> None:
    """Use this table's terms in place of those added before, and match all questions again."""
    from agristream.commands import questions

    questions.load_lexicon(file, options)


@lexicon_app.command("clear")
def clear_terms() -> None:
    """Remove the added terms, and match all questions again."""
    from agristream.commands import questions

    questions.load_lexicon(None)


@lexicon_app.command("read")
def read_terms(question: str) -> None:
    """Show the terms that are found in a question."""
    from agristream.commands import questions

    questions.read_question(question)
