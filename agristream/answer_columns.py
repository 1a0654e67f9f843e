"""A user's table with the answers added as columns."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from schemas.events import SOIL_CLASSES, SOIL_NUMBERS, Reading
from schemas.headers import is_answer
from schemas.names import ANSWER_PREFIX
from schemas.results import Flag, Origin, PairScore, Score
from schemas.tables import Table


class Refusal(Struct):
    error: str
    origin: Origin


Answer = Score | PairScore | Refusal
Value = str | float | None
Columns = dict[str, Callable[[Any], Value]]


class Written(Struct):
    """A row to write."""

    own: list[tuple[int, str]]  # the user's cells, each with its column in their table
    added: list[Value]
    surplus: list[str]  # of a row that is longer than the header, which stays so
    is_body: bool


def _rounded(name: str, digits: int) -> Callable[[Any], Value]:
    return lambda answer: None if (value := getattr(answer, name)) is None else round(value, digits)


def _crop(rank: int) -> Columns:
    def probability(score: Score) -> Value:
        return round(score.crops[rank].probability, 4) if score.crops[rank:] else None

    return {
        f"crop_{rank + 1}": lambda score: score.crops[rank].crop if score.crops[rank:] else None,
        f"crop_{rank + 1}_probability": probability,
    }


def _input(name: str, value: float | str) -> str:
    return f"{name} = {value if isinstance(value, str) else format(value, 'g')}"


def _drivers(score: Score) -> str:
    return "; ".join(f"{_input(d.input, d.value)} ({d.effect:+.2f})" for d in score.drivers)


def _flag(flag: Flag) -> str:
    seen = f" ({flag.range[0]:g} to {flag.range[1]:g})" if flag.range else ""
    return f"{flag.model}: {_input(flag.input, flag.value)} is {flag.problem}{seen}"


_CROPS: Columns = {
    **_crop(0),
    **_crop(1),
    **_crop(2),
    "drivers": _drivers,
    "crop_model_version": lambda score: score.crop_model_version,
}
_HEIGHTS: Columns = {
    **{name: _rounded(name, 2) for name in ("height_m", "height_low_m", "height_high_m")},
    "height_plot_trees": lambda score: score.height_plot_trees,
    "height_model_version": lambda score: score.height_model_version,
}
_READINGS: Columns = {
    "flags": lambda score: "; ".join(map(_flag, score.flags)),
    "notes": lambda score: "; ".join(score.notes),
}
_PAIRS: Columns = {
    "probability": _rounded("probability", 4),
    "verdict": lambda score: score.verdict,
    "model_version": lambda score: score.model_version,
}


def _columns(table: Table) -> Columns:
    if table.header.kind is not Reading:
        return _PAIRS
    fields = {each.field for each in table.header.columns}
    trees = "dbh_cm" in fields
    soil = not trees or not fields.isdisjoint(SOIL_NUMBERS + SOIL_CLASSES)
    plot = () if "plot_id" in fields else ("height_plot_trees",)
    heights = {name: value for name, value in _HEIGHTS.items() if trees and name not in plot}
    return (_CROPS if soil else {}) | heights | _READINGS


def with_answers(table: Table, answers: Iterator[Answer]) -> Iterator[Written]:
    """Every row that is not empty. `answers` has one for each row of the body."""
    columns = _columns(table)
    names: list[Value] = [ANSWER_PREFIX + name for name in (*columns, "error")]
    headers = [each.header for each in table.header.columns]
    # The answers of an earlier run give way to these.
    kept = [n for n, name in enumerate(headers) if not (is_answer(name) and name.lower() in names)]
    header_row = next(row for line, row in table.rows if line == table.header.line)
    body = {line for line, _ in table.body.rows}
    for line, row in table.rows:
        if line == 1 and row[0].lower().startswith("sep="):  # with it, Excel would not see UTF-8
            continue
        added: list[Value] = [None] * len(names)
        if line not in body:
            added = names if row == header_row else added
        elif isinstance(answer := next(answers), Refusal):
            added[-1] = answer.error
        else:
            added[:-1] = [value(answer) for value in columns.values()]
        own = [(n, row[n] if n < len(row) else "") for n in kept]
        surplus = row[len(headers) :]
        yield Written(own, added, surplus if any(surplus) else [], line in body)
