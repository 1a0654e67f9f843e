"""The commands that run the system."""

from typing import Annotated

import typer

from agristream.cli.options import Json

app = typer.Typer()


@app.command()
def demo(once: Annotated[bool, typer.Option("--once", help="Exit afterwards.")] = False) -> None:
    """Start everything, stream a synthetic platform through it, train, and show answers."""
    from agristream.commands import demo

    demo.run(once)


@app.command()
def up() -> None:
    """Run the services, a worker, the API and the scheduler on this machine, until stopped."""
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
def serve() -> None:
    """Answer HTTP requests under /v1 and serve the console, until stopped."""
    from agristream.commands import roles

    roles.serve()


@app.command()
def keys(json: Json = False) -> None:
    """Print the API's address, its keys, and a link that opens the console signed in."""
    from agristream.commands import roles

    roles.show_keys(json)


@app.command()
def status(json: Json = False) -> None:
    """Say whether the services are ready and how many events wait. Starts nothing."""
    from agristream.commands import status

    status.show(json)
