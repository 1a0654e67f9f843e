"""The command line. Commands import what they need when run, so that each starts quickly."""

import logging
import os
import signal
import sys
import threading
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agristream.table_options import reads_tables
from models import NAMES
from schemas.errors import AgristreamError, RequestError
from schemas.events import KINDS
from schemas.options import NO_OPTIONS, TableOptions
from schemas.requests import Filters, ListRequest
from streams import WORKER_THREAD

app = typer.Typer(
    help="Recommendations, duplicate questions, crops and tree heights from a stream of events.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Kind = StrEnum("Kind", list(KINDS))  # type: ignore[misc]
Model = StrEnum("Model", NAMES)  # type: ignore[misc]
Variant = StrEnum("Variant", ["default", "paper"])
Protocol = StrEnum("Protocol", ["last-two", "last", "time"])
Scored = StrEnum("Scored", ["pair", "reading"])
Export = StrEnum(
    "Export", ["clicks", "sequences", "recommendations", "matches", "scores", "dead-letters"]
)

Files = Annotated[
    list[Path], typer.Argument(exists=True, dir_okay=False, help="Event logs or tables.")
]
KindOption = Annotated[Kind | None, typer.Option(help="Of a table's rows, or of untyped lines.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the file.")]
Letters = Annotated[list[str] | None, typer.Argument(help="Ids, or their first characters.")]
All = Annotated[bool, typer.Option("--all", help="Every open dead letter.")]
Count = Annotated[int, typer.Option("--k", "-k", help="Items on a page.")]
Categories = Annotated[
    list[str] | None,
    typer.Option("--category", help="Such as Atmosphere>Rain. Repeat for any of several."),
]
From = Annotated[
    str | None, typer.Option("--from", help="Only items that cover this date or later.")
]
To = Annotated[str | None, typer.Option("--to", help="Only items that cover this date or earlier.")]
Exclude = Annotated[list[str] | None, typer.Option(help="An item to leave out. Repeatable.")]
PageToken = Annotated[str | None, typer.Option(help="The `next_page` of the page before.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def demo(once: Annotated[bool, typer.Option("--once", help="Exit afterwards.")] = False) -> None:
    """Start everything, stream a synthetic platform through it, train, and show answers."""
    from agristream.commands import demo

    demo.run(once)


@app.command()
def up() -> None:
    """Run the services and a worker on this machine, until stopped."""
    from agristream.commands import roles

    roles.up()


@app.command()
def services() -> None:
    """Run local Apache Kafka and PostgreSQL, until stopped."""
    from agristream.commands import roles

    roles.run_services()


@app.command()
def worker() -> None:
    """Apply events from Kafka and publish results, until stopped."""
    from agristream.commands import roles

    roles.run_worker()


@app.command()
@reads_tables
def send(files: Files, kind: KindOption = None, options: TableOptions = NO_OPTIONS) -> None:
    """Send events to Kafka. Exits 0 once the broker has acknowledged them all."""
    from agristream.commands import events

    events.send(files, kind, options)


@app.command()
def record(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="Compressed if it ends in .gz.")],
    overwrite: Overwrite = False,
) -> None:
    """Write what the event topics hold to an event log."""
    from agristream.commands import events

    events.record(file, overwrite)


@app.command()
@reads_tables
def replay(files: Files, kind: KindOption = None, options: TableOptions = NO_OPTIONS) -> None:
    """Apply events with no broker. Bad ones become dead letters."""
    from agristream.commands import events

    events.replay(files, kind, options)


letters_app = typer.Typer()
app.add_typer(letters_app, name="dead-letters")


@letters_app.callback(invoke_without_command=True)
def list_dead_letters(context: typer.Context, json: Json = False) -> None:
    """List the refused events, send them again once mended, or drop them."""
    from agristream.commands import dead_letters

    if context.invoked_subcommand is None:
        dead_letters.show(json)


@letters_app.command()
def resend(
    ids: Letters = None,
    everything: All = False,
    file: Annotated[
        Path | None,
        typer.Option(
            "--from", exists=True, dir_okay=False, help="Lines of `dead-letters --json`, mended."
        ),
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="Of untyped events from a file.")] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Apply them with no broker.")] = False,
) -> None:
    """Send dead letters to Kafka, and close them. Exits 1 if one is still not an event."""
    from agristream.commands import dead_letters

    dead_letters.resend(ids or [], everything, file, kind, replay)


@letters_app.command()
def drop(ids: Letters = None, everything: All = False) -> None:
    """Close dead letters for good, without sending them."""
    from agristream.commands import dead_letters

    dead_letters.drop(ids or [], everything)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="Such as backup.zip.")],
    overwrite: Overwrite = False,
) -> None:
    """Write the whole database, models included, to one file. Workers may go on meanwhile."""
    from agristream.commands import upkeep

    upkeep.backup(file, overwrite)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace what the database holds.")
    ] = False,
) -> None:
    """Load a backup, whole or not at all. Workers then catch up from Kafka."""
    from agristream.commands import upkeep

    upkeep.restore(file, overwrite)


@app.command()
def rewind(topics: Annotated[list[str], typer.Argument(help="Such as agristream.clicks.")]) -> None:
    """Where a topic no longer continues what was applied, go on from what Kafka holds."""
    from agristream.commands import upkeep

    upkeep.rewind(topics)


@app.command()
def republish() -> None:
    """Have the workers send every stored result to its topic again."""
    from agristream.commands import upkeep

    upkeep.republish()


@app.command()
def prune() -> None:
    """Delete what is older than AGRISTREAM_RETENTION_DAYS now, as workers do every hour."""
    from agristream.commands import upkeep

    upkeep.prune()


@app.command()
def train(
    models: Annotated[list[Model] | None, typer.Argument(help="By default all four.")] = None,
    variant: Annotated[
        Variant, typer.Option(help="A paper variant waits for `models promote`.")
    ] = Variant.default,
) -> None:
    """Train on the stored events. A model that passes the gate goes live."""
    from agristream.commands import models as commands

    commands.train([str(name) for name in models or NAMES], str(variant))


models_app = typer.Typer()
app.add_typer(models_app, name="models")


@models_app.callback(invoke_without_command=True)
def list_models(context: typer.Context, json: Json = False) -> None:
    """List the trained models, or promote one."""
    from agristream.commands import models

    if context.invoked_subcommand is None:
        models.show(json)


@models_app.command()
def promote(version: Annotated[str, typer.Argument(help="Such as crop-3.")]) -> None:
    """Make a version live, whatever the gate said of it."""
    from agristream.commands import models

    models.promote(version)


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


@app.command()
def recommend(
    user: Annotated[str | None, typer.Argument(help="With none, a guest.")] = None,
    viewed: Annotated[
        list[str] | None, typer.Option(help="An item just viewed. Repeat, oldest first.")
    ] = None,
    similar_to: Annotated[
        str | None, typer.Option(help="List items like this one instead.")
    ] = None,
    k: Count = 10,
    categories: Categories = None,
    start: From = None,
    end: To = None,
    exclude: Exclude = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="List viewed items too.")
    ] = False,
    page: PageToken = None,
) -> None:
    """Print a list for a user, a guest or an item's page. With nothing to go on, trending items."""
    from agristream.commands import answers

    request = ListRequest(
        user_id=user,
        viewed=tuple(viewed or ()),
        similar_to=similar_to,
        k=k,
        filters=Filters.read(categories or (), start, end),
        exclude=frozenset(exclude or ()),
        include_seen=include_seen,
        page=page,
    )
    answers.recommend(request)


@app.command()
@reads_tables
def score(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    kind: Annotated[Scored, typer.Option()],
    output: Annotated[
        Path | None,
        typer.Option(help="Write the table here instead, with the answers added: .csv or .xlsx."),
    ] = None,
    overwrite: Overwrite = False,
    options: TableOptions = NO_OPTIONS,
) -> None:
    """Print one JSON line for each row, in order, and store nothing. Exits 1 if a row was bad."""
    if overwrite and not output:
        raise RequestError("--overwrite is for --output")
    from agristream.commands import answers

    if output:
        return answers.score_table(file, kind, options, output, overwrite)
    return answers.score(file, kind, options)


@app.command()
def export(what: Export) -> None:
    """Print stored events or results as JSON lines."""
    from agristream.commands import answers

    answers.export(str(what))


@app.command()
def status(json: Json = False) -> None:
    """Say whether the services are ready and how many events wait. Starts nothing."""
    from agristream.commands import status

    status.show(json)


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    for library in ("aiokafka", "faust", "gensim", "kafka", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # what matters reaches us as errors
    code = _run()
    # A worker's thread that is still busy would hold up the exit. Its batch rolls back.
    if any(thread.name.startswith(WORKER_THREAD) for thread in threading.enumerate()):
        sys.stdout.flush()
        os._exit(code)
    sys.exit(code)


def _run() -> int:
    try:
        app()
    except SystemExit as ending:
        return int(ending.code or 0)
    except Exception as error:
        from agristream.terminal import say
        from store.database import DatabaseError

        if isinstance(error, DatabaseError):
            say(f"agristream: PostgreSQL: {str(error).partition(os.linesep)[0]}")
        elif isinstance(error, AgristreamError | OSError):
            say(f"agristream: {error}")
        else:
            raise
    return 1
