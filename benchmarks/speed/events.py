"""Events that wait in Kafka, until their results are in PostgreSQL."""

import json
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, partial

import numpy as np
import torch

from agristream.sample import fields
from benchmarks.question_index import varied_questions
from benchmarks.speed.stage import AGRISTREAM, Row, Sample, Site, Stage, Words
from models.questions import written
from models.questions.features import wording_key
from models.questions.lexicon import Lexicon
from models.questions.model import starter_model
from schemas.events import Question
from store import questions as stored
from store import records
from store.database import connect
from streams.matches import comparer_for, starter
from streams.question_index import embed_all

_WORKER: Words = [AGRISTREAM, "worker"]
_CLICKS, _SLOW_CLICKS, _READINGS, _STORED, _ASKED = 300_000, 10_000, 60_000, 100_000, 6_000


def _clicks(stage: Stage, words: Words, table: str, count: int, copies: int = 1) -> Sample:
    """By 20,000 users on 5,000 items. One click in fifty is sent twice."""
    rng, site, count, events = random.Random(0), stage.site(), stage.sized(count), list[Row]()
    for number in range(count):
        click = {"user_id": f"u{rng.randrange(20_000)}", "item_id": f"i{rng.randrange(5_000)}"}
        time = datetime.fromtimestamp(1_780_000_000 + number, UTC).isoformat()
        events += [{"event_id": f"e{number}", **click, "timestamp": time}] * (1 + (number % 50 < 1))
    site.send("clicks", "user_id", events)
    return site.drain(words, table, count, copies)


def clicks(stage: Stage, workers: int = 1) -> Sample:
    return _clicks(stage, _WORKER, "clicks", _CLICKS, workers)


def clicks_quix(stage: Stage) -> Sample:
    return _clicks(stage, stage.peer("quix_clicks"), "public.clicks", _CLICKS)


def clicks_faust(stage: Stage) -> Sample:
    return _clicks(stage, stage.peer("faust_clicks"), "public.clicks", _SLOW_CLICKS)


def clicks_floor(stage: Stage) -> Sample:
    return _clicks(stage, [sys.executable, "-m", "benchmarks.speed.floor"], "clicks", _CLICKS)


def labelled_soils() -> list[Row]:
    return fields.soils(random.Random(0), 3_000)


def new_soils(count: int) -> list[Row]:
    return [
        {**{key: each[key] for key in each if key != "crop"}, "reading_id": f"r{number}"}
        for number, each in enumerate(fields.soils(random.Random(1), count))
    ]


def with_crop_model(site: Site) -> None:
    site.command("replay", site.file(labelled_soils()))
    site.command("train", "crop")
    site.command("export", "scores")


def readings(stage: Stage, workers: int = 1) -> Sample:
    site, count = stage.site(stage.keep("crop", with_crop_model)), stage.sized(_READINGS)
    site.send("readings", "plot_id", new_soils(count))
    with connect(site.url) as connection:
        connection.execute("TRUNCATE readings, scores, outbox")
    return site.drain(_WORKER, "scores", count, workers)


def readings_quix(stage: Stage) -> Sample:
    site, count = stage.site(), stage.sized(_READINGS)
    site.send("readings", "plot_id", new_soils(count))
    peer = stage.peer("quix_readings", site.file(labelled_soils()))
    return site.drain(peer, "public.scores", count)


def asked(count: int) -> list[Row]:
    texts = (each.gist() for each in varied_questions("held_out", count))
    return [{"question_id": f"new{n}", "text": text} for n, text in enumerate(texts)]


@cache
def _pairs() -> list[written.Labelled]:
    return written.draw_pairs(written.families("held_out", Lexicon()), random.Random(0))[:1_000]


def with_questions(site: Site, count: int) -> None:
    """Stored and embedded, but not matched, which would take many minutes."""
    texts = (each.gist() for each in varied_questions("train", count))
    old = {f"q{n}": Question(question_id=f"q{n}", text=text) for n, text in enumerate(texts)}
    with connect(site.url) as connection:
        records.questions.insert(connection, old)
        stored.note(connection, {key: wording_key(each.text) for key, each in old.items()})
        connection.execute("ANALYZE")
        embed_all(connection, comparer_for(connection, *starter("cpu")))


def questions(stage: Stage) -> Sample:
    filled = stage.keep("questions", partial(with_questions, count=stage.sized(_STORED)))
    site, count = stage.site(filled), stage.sized(_ASKED)
    site.send("questions", "question_id", asked(count))
    chances = starter_model(torch.device("cpu"))[1].probabilities(_pairs())
    accuracy = float(np.mean((chances >= 0.5) == [pair.same for pair in _pairs()]))
    return site.drain(_WORKER, "matches", count)._replace(notes={"accuracy": accuracy})


def questions_minilm(stage: Stage) -> Sample:
    site, count = stage.site(), stage.sized(_ASKED // 2)
    site.send("questions", "question_id", asked(count))
    pairs = site.file({"a": a.wording, "b": b.wording, "same": same} for a, b, same in _pairs())
    peer = stage.peer("minilm_questions", str(stage.sized(_STORED)), pairs)
    sample = site.drain(peer, "public.matches", count)
    return sample._replace(notes=json.loads((site.folder / "notes.json").read_text()))


def workers(stage: Stage) -> Iterator[str]:
    yield "| Per second | One worker | Two |\n| --- | --- | --- |"
    for drain in (clicks, readings):
        rates = " | ".join(f"{drain(stage, count).rate:,.0f}" for count in (1, 2))
        yield f"| {drain.__name__.title()} | {rates} |"
