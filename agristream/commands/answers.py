"""Reading answers: for stored events, or for the rows of a file."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import typer

from agristream.services import database
from agristream.settings import read_settings
from agristream.terminal import progress, say, write_lines
from schemas.errors import ModelError
from schemas.events import Reading, TextPair
from schemas.files import batches, read_events
from schemas.requests import ListRequest
from schemas.results import DeadLetter
from schemas.topics import COMPACTED_TOPICS
from store import backlog, exports
from streams.matches import Matcher
from streams.pipeline import Pipeline
from streams.recommendations import Recommender
from streams.scores import Scorer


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


def score(path: Path, kind: str, encoding: str | None) -> None:
    settings = read_settings()
    wanted = TextPair if kind == "pair" else Reading
    answer: Any = (
        Matcher(settings.device).compare if kind == "pair" else Scorer(settings.device).score
    )
    bad = 0
    with database(settings) as connection, progress(path.name) as bar:
        for batch in batches(read_events(path, wanted, encoding)):
            good = [entry.event for entry in batch if isinstance(entry.event, wanted)]
            answers = iter(answer(connection, good))
            rows: Sequence[object] = [
                next(answers)
                if isinstance(event := entry.event, wanted)
                else {
                    "error": event.reason if isinstance(event, DeadLetter) else f"not a {kind}",
                    "origin": entry.origin,
                }
                for entry in batch
            ]
            write_lines(map(msgspec.json.encode, rows))
            bad += len(batch) - len(good)
            bar.advance(len(batch))
    if bad:
        say(f"{path.name}: {bad:,} of {bar.done:,} rows were refused; each has an `error` line")
        raise typer.Exit(1)
