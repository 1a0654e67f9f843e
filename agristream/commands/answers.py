"""Reading answers: for stored events, or for the rows of a file."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import typer

from agristream.answer_columns import Answer, Refusal, with_answers
from agristream.output import whole_file
from agristream.services import database
from agristream.settings import read_settings
from agristream.table_output import table_writer
from agristream.terminal import progress, say, write_lines
from schemas.decoding import Entry
from schemas.errors import FileError, ModelError
from schemas.events import Event, Reading, TextPair
from schemas.files import batches, open_table, read_events
from schemas.names import ANSWER_PREFIX
from schemas.options import TableOptions
from schemas.requests import ListRequest
from schemas.results import DeadLetter, Score
from schemas.topics import COMPACTED_TOPICS
from store import backlog, exports
from streams.matches import Matcher
from streams.pipeline import Pipeline
from streams.recommendations import Recommender
from streams.scores import Scorer

_SCORED: dict[str, type[Event]] = {"pair": TextPair, "reading": Reading}


def export(name: str) -> None:
    settings = read_settings()
    failing = 0
    with database(settings) as connection:
        for result in COMPACTED_TOPICS:
            if result == name:
                with progress(f"Computing {name}", backlog.size(connection, result)) as bar:
                    Pipeline(settings.device).settle(connection, result, bar.advance)
                failing = backlog.failing(connection, result)
        with closing(exports.lines(connection, name)) as lines:
            write_lines(line.encode() for line in lines)
    if failing:
        raise ModelError(f"{failing:,} {name} could not be computed, and are old or missing here")


def recommend(request: ListRequest) -> None:
    settings = read_settings()
    with database(settings) as connection:
        page = Recommender(settings.device).answer(connection, request)
    write_lines([msgspec.json.encode(page)])


def score(path: Path, kind: str, options: TableOptions) -> None:
    rows = refused = 0
    for batch in _scored(read_events(path, _SCORED[kind], options), path.name, kind):
        write_lines(map(msgspec.json.encode, batch))
        rows += len(batch)
        refused += sum(isinstance(answer, Refusal) for answer in batch)
    _end(path, refused, rows, "each has an `error` line")


def score_table(
    path: Path, kind: str, options: TableOptions, output: Path, overwrite: bool
) -> None:
    write = table_writer(output)
    if output.exists() and output.samefile(path):
        raise FileError(f"{output} is the table itself: choose another name for --output")
    with whole_file(output, overwrite) as file:
        if (table := open_table(path, _SCORED[kind], options)) is None:
            raise FileError(
                f"{path.name} is an event log or empty, and --output writes a table back"
            )
        refused = 0

        def answers() -> Generator[Answer]:
            nonlocal refused
            for batch in _scored(table.entries(), path.name, kind):
                refused += sum(isinstance(answer, Refusal) for answer in batch)
                yield from batch

        with closing(answers()) as answered:
            write(file, table, with_answers(table, answered))
    say(f"{output}: {len(table.body.rows):,} rows written")
    _end(path, refused, len(table.body.rows), f"see the column {ANSWER_PREFIX}error")


def _scored(entries: Iterable[Entry], name: str, kind: str) -> Iterator[list[Answer]]:
    settings, wanted = read_settings(), _SCORED[kind]
    scorer, ranked = Scorer(settings.device), False
    answer: Any = Matcher(settings.device).compare if kind == "pair" else scorer.score
    with database(settings) as connection, progress(name) as bar:
        for batch in _plots_first(batches(entries), scorer):
            good = [entry.event for entry in batch if isinstance(entry.event, wanted)]
            found = answer(connection, good)
            ranked = ranked or any(isinstance(each, Score) and each.crops for each in found)
            answers = iter(found)
            yield [
                next(answers)
                if isinstance(event := entry.event, wanted)
                else Refusal(
                    event.reason if isinstance(event, DeadLetter) else f"not a {kind}", entry.origin
                )
                for entry in batch
            ]
            bar.advance(len(batch))
    if ranked:
        say("Crops are ranked by what is grown on such soil, not by what would yield best")


def _plots_first(parts: Iterator[list[Entry]], scorer: Scorer) -> Iterator[list[Entry]]:
    """From the first tree of a plot on, all is read ahead: a later row may adjust that plot."""

    def readings(batch: list[Entry]) -> Iterator[Reading]:
        return (entry.event for entry in batch if isinstance(entry.event, Reading))

    for batch in parts:
        waiting, failure = [batch], None
        if any(each.plot_id and each.dbh_cm for each in readings(batch)):
            try:
                waiting.extend(parts)
            except FileError as error:
                failure = error
            scorer.consider(each for part in waiting for each in readings(part))
        yield from waiting
        if failure:
            raise failure


def _end(path: Path, refused: int, rows: int, where: str) -> None:
    if refused:
        say(f"{path.name}: {refused:,} of {rows:,} rows were refused; {where}")
        raise typer.Exit(1)
