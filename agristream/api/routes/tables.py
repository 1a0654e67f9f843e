"""Scoring an uploaded table."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, Literal
from zipfile import BadZipFile, ZipFile

from litestar import Response, post
from litestar.params import FromQuery, QueryParameter

from agristream.answer_columns import Refusal, with_answers
from agristream.api.calls import MAX_BATCH, Call, errors_in
from agristream.api.errors import Refused
from agristream.api.scoring import SCORED, Judges, Kind
from agristream.table_options import table_options
from agristream.table_output import table_writer
from schemas import tables
from schemas.bodies import Problem, ScoredTable
from schemas.options import DateForm, DecimalMark, TableOptions
from schemas.results import PairScore, Score
from store.database import Connection

MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_MAX_UNPACKED_BYTES = 32 * 2**20
_MAX_CELLS = 1_000_000

Repeated = FromQuery[list[str] | None]
Format = Annotated[
    Literal["json", "csv", "xlsx"],
    QueryParameter(name="format", description="csv and xlsx are the table with answers added."),
]


@post("/scores/table", status_code=200, files=list(MEDIA_TYPES.values()))
async def score_table(
    request: Call,
    kind: FromQuery[Kind] = "reading",
    output: Format = "json",
    column: Repeated = None,
    unit: Repeated = None,
    ignore: Repeated = None,
    sheet: FromQuery[str | None] = None,
    encoding: FromQuery[str | None] = None,
    dates: FromQuery[DateForm | None] = None,
    decimal: FromQuery[DecimalMark | None] = None,
    plot_prefix: FromQuery[str | None] = None,
) -> Response[ScoredTable[Score | PairScore]]:
    """Score the CSV, TSV or xlsx file that is the body. The options are the command line's."""
    options = table_options(column, unit, ignore, sheet, encoding, dates, decimal, plot_prefix)
    body = await request.body()

    def score(judges: Judges, connection: Connection) -> Response[Any]:
        with _remarks() as remarks:
            table = _read(body, kind, options)
        errors = errors_in(entries := list(table.entries()))
        results = judges.score(connection, kind, entries)
        if output == "json":
            lines = [line for line, _ in table.body.rows]
            return Response(ScoredTable(results, errors, lines, remarks))
        for error in errors:
            index = error.index or 0
            results[index] = Refusal(error.message, entries[index].origin)
        name, file = f"scored.{output}", BytesIO()
        table_writer(Path(name))(file, table, with_answers(table, iter(results)))
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(file.getvalue(), media_type=MEDIA_TYPES[output], headers=headers)

    return await request.backend.bulk_scores(score)


def _read(body: bytes, kind: Kind, options: TableOptions) -> tables.Table:
    unpacked = 0
    with suppress(BadZipFile, NotImplementedError, ValueError), ZipFile(BytesIO(body)) as workbook:
        unpacked = sum(part.file_size for part in workbook.infolist())
    if unpacked <= _MAX_UNPACKED_BYTES:
        table = tables.read_table(
            body, "the table", SCORED[kind], replace(options, max_cells=_MAX_CELLS)
        )
        if len(table.body.rows) <= MAX_BATCH:
            return table
    most = f"{MAX_BATCH:,} rows and {_MAX_UNPACKED_BYTES >> 20} MiB unpacked"
    raise Refused(413, Problem(f"a table holds at most {most}: use `agristream score`", "body"))


@contextmanager
def _remarks() -> Iterator[list[str]]:
    """What the reader would log goes to the caller, whose text it quotes."""
    remarks, thread = list[str](), threading.get_ident()

    def divert(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            remarks.append(record.getMessage())
        return record.thread != thread

    tables.log.addFilter(divert)
    try:
        yield remarks
    finally:
        tables.log.removeFilter(divert)
