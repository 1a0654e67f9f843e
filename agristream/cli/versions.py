"""`agristream models` and the commands under it."""

from typing import Annotated

import typer

from agristream.cli.options import Json, Model
from schemas.errors import RequestError

app = typer.Typer()

Version = Annotated[str, typer.Argument(help="Such as crop-3.")]


@app.callback(invoke_without_command=True)
def list_models(context: typer.Context, json: Json = False) -> None:
    """List the trained versions, or choose which serves."""
    if context.invoked_subcommand is None:
        from agristream.commands import versions

        versions.show(json)


@app.command()
def promote(version: Version) -> None:
    """Make a version live, whatever the gate said of it."""
    from agristream.commands.versions import change
    from streams import switching

    change(lambda db, device: switching.promote(db, version, device), version.partition("-")[0])


@app.command()
def rollback(model: Model) -> None:
    """Go back to the version that was live before, and pin it."""
    from agristream.commands.versions import change
    from streams import switching

    change(lambda db, device: switching.roll_back(db, str(model), device), model)


@app.command()
def pin(model: Model) -> None:
    """Keep the live version: winners of the gate are stored, and wait."""
    from agristream.commands.versions import change
    from streams import switching

    change(lambda db, _: switching.pin(db, str(model)), model)


@app.command()
def unpin(model: Model) -> None:
    """Let the next winner of the gate go live."""
    from agristream.commands.versions import change
    from streams import switching

    change(lambda db, _: switching.unpin(db, str(model)), model)


@app.command()
def split(
    version: Annotated[str | None, typer.Argument(help="Such as recommender-3.")] = None,
    share: Annotated[float, typer.Option(help="Of the users, between 0 and 1.")] = 0.5,
    stop: Annotated[bool, typer.Option("--stop", help="Serve all from the live version.")] = False,
) -> None:
    """Start or stop an A/B split between a recommender and the live one."""
    from agristream.commands.versions import change
    from streams import switching

    if stop == bool(version):
        raise RequestError("give either a version to try, or --stop")
    if version:
        change(lambda db, device: switching.split(db, version, share, device), "recommender")
    else:
        change(lambda db, _: switching.stop_split(db), "recommender")


@app.command()
def drop(versions: Annotated[list[str], typer.Argument(help="Such as crop-3.")]) -> None:
    """Delete versions that do not serve, for good."""
    from agristream.commands.versions import drop

    drop(versions)


@app.command()
def runs(
    model: Annotated[Model | None, typer.Argument(help="By default all four.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The newest so many.")] = 20,
    json: Json = False,
) -> None:
    """List the trainings, each with its cause and its outcome."""
    from agristream.commands import versions

    versions.show_runs(model and str(model), limit, json)


@app.command()
def quality(
    days: Annotated[int, typer.Option(min=1, max=36_500, help="Of clicks.")] = 7,
    json: Json = False,
) -> None:
    """Show live errors, click-through, the last A/B split and drift."""
    from agristream.commands import versions

    versions.show_quality(days, json)
