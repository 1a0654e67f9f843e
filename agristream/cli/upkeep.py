"""The commands that look after what is stored."""

from pathlib import Path
from typing import Annotated

import typer

from agristream.cli.options import Overwrite

app = typer.Typer()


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
