"""The commands that give answers."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agristream.cli.options import Overwrite
from agristream.table_options import reads_tables
from schemas.errors import RequestError
from schemas.options import NO_OPTIONS, TableOptions
from schemas.requests import Filters, ListRequest

app = typer.Typer()

Scored = StrEnum("Scored", ["pair", "reading"])
Export = StrEnum(
    "Export", ["clicks", "sequences", "recommendations", "matches", "scores", "dead-letters"]
)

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
