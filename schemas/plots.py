"""The id of a row's plot. It holds across all files, while a plot's number seldom does."""

import re
from collections.abc import Iterator

from schemas.headers import Column
from schemas.layout import Body
from schemas.names import ATTRIBUTES, ENCLOSING, squeeze
from schemas.numbers import is_missing

_SMALL_NUMBER = re.compile(r"\d{1,4}")


class PlotIds:
    def __init__(self, columns: list[Column], prefix: str) -> None:
        self._columns, self._prefix = columns, prefix
        self._plot = next((n for n, each in enumerate(columns) if each.field == "plot_id"), None)
        self._is_id = self._plot is not None and columns[self._plot].header == "plot_id"
        self._enclosing = [
            n
            for pattern in ENCLOSING
            for n, each in enumerate(columns)
            if each.field == ATTRIBUTES and re.fullmatch(pattern, squeeze(each.header))
        ]

    def __call__(self, plot: str, row: list[str]) -> str:
        return self._prefix + "/".join([*(() if self._is_id else self._places(row)), plot])

    def _places(self, row: list[str]) -> tuple[str, ...]:
        return tuple(row[n] for n in self._enclosing if n < len(row) and not is_missing(row[n]))

    def remarks(self, body: Body) -> Iterator[str]:
        if (n := self._plot) is None:
            return
        rows = (row for _, row in body.rows if n < len(row) and not is_missing(row[n]))
        plots = {(row[n], self._places(row)): row for row in rows}
        ids = sorted({self(plot, row) for (plot, _), row in plots.items()})
        header = self._columns[n].header
        places = " and ".join(repr(self._columns[each].header) for each in self._enclosing)
        if self._is_id and len(ids) < len(plots):
            yield (
                f"rows of one plot_id are one plot, though they differ in {places}: "
                "if they are not, rename the column to `plot`"
            )
        elif not self._is_id and any(within for _, within in plots):
            yield f"a plot is known by {places} with {header!r}, as in {ids[-1][:40]!r}"
        if ids and not self._prefix and all(map(_SMALL_NUMBER.fullmatch, ids)):
            yield (
                f"{header!r} holds bare numbers, and a plot of the same number in another file is "
                "taken for the same plot: if it is not, add --plot-prefix TEXT"
            )
