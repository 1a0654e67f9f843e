"""What a user says about a table that the table does not say itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from shlex import quote
from typing import Literal

DateForm = Literal["dmy", "mdy", "ymd", "days", "epoch"]
DecimalMark = Literal[".", ","]


@dataclass(frozen=True)
class TableOptions:
    encoding: str | None = None
    sheet: str | None = None  # its title, or its number from 1
    columns: Mapping[str, str] = field(default_factory=dict)  # header: a field, or `attribute`
    units: Mapping[str, str] = field(default_factory=dict)  # header or field: unit
    ignored: tuple[str, ...] = ()  # headers
    dates: DateForm | None = None
    decimal: DecimalMark | None = None
    plot_prefix: str = ""
    max_cells: int = 30_000_000  # of a workbook's sheet, up to its farthest filled cell


NO_OPTIONS = TableOptions()


def option(name: str, header: str, value: str | None = None) -> str:
    """As it is typed in a shell, for a message to suggest."""
    header = " ".join(header.split())
    return f"--{name} {quote(header if value is None else f'{header}={value}')}"
