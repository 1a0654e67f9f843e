"""The commands that move events in and out."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agristream.cli.options import Json, Kind, KindOption, Overwrite
from agristream.table_options import reads_tables
from schemas.options import NO_OPTIONS, TableOptions
from schemas.published import NAMES

app = typer.Typer()

SchemaName = StrEnum("SchemaName", NAMES)  # type: ignore[misc]
Files = Annotated[
    list[Path], typer.Argument(exists=True, dir_okay=False, help="Event logs or tables.")
]
Letters = Annotated[list[str] | None, typer.Argument(help="Ids, or their first characters.")]
All = Annotated[bool, typer.Option("--all", help="Every open dead letter.")]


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


@app.command()
def schema(
    name: Annotated[SchemaName | None, typer.Argument(help="An event type or a result.")] = None,
    folder: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write it there, or else all of them.")
    ] = None,
) -> None:
    """Print the JSON Schema of an event or a result."""
    from agristream.commands import events

    if not (name or folder):
        raise typer.BadParameter(f"name one of {', '.join(NAMES)}, or give --folder")
    events.schemas([name] if name else NAMES, folder)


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
