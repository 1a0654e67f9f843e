"""The options of every command that reads tables."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from schemas.errors import RequestError
from schemas.options import DateForm, DecimalMark, TableOptions


def _option(metavar: str | None, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Tables")


def table_options(
    column: Annotated[
        list[str] | None,
        _option("NAME=FIELD", "What a column holds: a field, or `attribute`. Repeatable."),
    ] = None,
    unit: Annotated[
        list[str] | None, _option("NAME=UNIT", "A column's unit, such as Dbh=mm. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, _option("NAME", "A column that is not to be read. Repeatable.")
    ] = None,
    sheet: Annotated[str | None, _option("NAME", "Of a workbook: its title or number.")] = None,
    encoding: Annotated[str | None, _option("NAME", "Such as gb18030; else detected.")] = None,
    dates: Annotated[
        DateForm | None,
        _option(None, "The order of day, month and year, or what a number counts."),
    ] = None,
    decimal: Annotated[DecimalMark | None, _option(None, "The mark before decimals.")] = None,
    plot_prefix: Annotated[
        str | None, _option("TEXT", "Put before every plot id, where files number plots alike.")
    ] = None,
) -> TableOptions:
    columns = {
        name: "attributes" if field.lower() == "attribute" else field.lower()
        for name, field in _pairs("--column", "FIELD", column).items()
    }
    units = _pairs("--unit", "UNIT", unit)
    ignored = tuple(ignore or ())
    return TableOptions(encoding, sheet, columns, units, ignored, dates, decimal, plot_prefix or "")


def _pairs(option: str, what: str, given: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or not value:
            raise RequestError(f"{option} takes NAME={what}, not {text!r}")
        if pairs.setdefault(name, value) != value:
            raise RequestError(f"{option} is given twice for {name!r}")
    return pairs


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the options above in place of the command's parameter `options`."""
    added = inspect.signature(table_options).parameters
    own = [
        each for each in inspect.signature(command).parameters.values() if each.name != "options"
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        options = table_options(**{name: given.pop(name) for name in added})
        command(**given, options=options)

    parameters = [*own, *added.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
