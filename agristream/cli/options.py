"""Options that several commands take."""

from enum import StrEnum
from typing import Annotated

import typer

from models import NAMES
from schemas.events import KINDS

Kind = StrEnum("Kind", list(KINDS))  # type: ignore[misc]
Model = StrEnum("Model", NAMES)  # type: ignore[misc]

KindOption = Annotated[Kind | None, typer.Option(help="Of a table's rows, or of untyped lines.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
