"""Prints a table, and then one JSON line with each row's ratio and target."""

import argparse
import json
import logging
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from statistics import median
from typing import NamedTuple

from agristream.services import services
from agristream.settings import Settings
from benchmarks.speed import commands, delay, events, growth, lists
from benchmarks.speed.stage import Sample, Stage

Contender = Callable[[Stage], Sample]


class Race(NamedTuple):
    ours: Contender
    peer: Contender
    unit: str
    target: float


RACES = {
    "clicks-quix": Race(events.clicks, events.clicks_quix, "clicks/s", 2),
    "clicks-faust": Race(events.clicks, events.clicks_faust, "clicks/s", 10),
    "clicks-floor": Race(events.clicks, events.clicks_floor, "clicks/s", 0.7),
    "lists": Race(lists.many, lists.many_sasrec, "users/s", 2),
    "training": Race(lists.training, lists.training_sasrec, "s", 3),
    "http": Race(lists.one, lists.one_sasrec, "requests/s", 2),
    "questions": Race(events.questions, events.questions_minilm, "questions/s", 2),
    "readings": Race(events.readings, events.readings_quix, "readings/s", 5),
}
TABLES = {
    "delay": delay.table,
    "workers": events.workers,
    "commands": commands.table,
    "growth": growth.table,
}


def _cell(samples: tuple[Sample, ...], unit: str) -> str:
    rate, cpu, peak = (median(figures) for figures in zip(*(s[:3] for s in samples), strict=True))
    notes = "".join(
        f", {name} {median(each.notes[name] for each in samples):.3g}" for name in samples[0].notes
    )
    return f"{1 / rate if unit == 's' else rate:,.0f} {unit}{notes} | {cpu:.0f} | {peak:,.0f}"


def _race(stage: Stage, row: str, repeats: int) -> dict[str, float]:
    ours, peer, unit, target = RACES[row]
    turns = [(ours(stage), peer(stage)) for _ in range(1 if row == "training" else repeats)]
    ratios = [a.rate / b.rate for a, b in turns]
    cells = " | ".join(_cell(samples, unit) for samples in zip(*turns, strict=True))
    ratio = f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
    print(f"| {row} | {cells} | {ratio} | {target:g} |", flush=True)
    return {"ratio": round(median(ratios), 2), "target": target}


def _run(stage: Stage, rows: list[str], repeats: int) -> None:
    print(f"{len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}\n")
    print("| Row | agristream | CPU s | MiB | Peer | CPU s | MiB | Ratio (range) | Target |")
    print("| --- " * 9 + "|")
    found = {}
    for row in rows:
        try:
            if row in RACES:
                found[row] = _race(stage, row, repeats)
            else:
                for line in chain([""], TABLES[row](stage)):
                    print(line, flush=True)
        except lists.NoData as reason:
            print(f"{row} is skipped: {reason}", file=sys.stderr)
    print(json.dumps(found))


def main() -> None:
    parser, every = argparse.ArgumentParser(description=__doc__), [*RACES, *TABLES]
    parser.add_argument("rows", nargs="*", help=f"by default all: {', '.join(every)}")
    parser.add_argument("--peers", type=Path, required=True, help="the peers' Python")
    parser.add_argument("--data", type=Path, help="holds amazon-beauty/ and amazon-office/")
    parser.add_argument("--repeats", type=int, default=3, help="of each row but training")
    parser.add_argument("--scale", type=float, default=1, help="of the generated inputs")
    options = parser.parse_args()
    if unknown := {*options.rows} - {*every}:
        parser.error(f"there is no row {unknown.pop()}")
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no contender outlives it
    os.environ["PYTHONPATH"] = str(
        Path(__file__).parents[2]
    )  # the contenders are among these files
    data = options.data and options.data.resolve()
    with (
        tempfile.TemporaryDirectory() as name,
        services(Settings(home=Path(name) / "home", database_url=None, kafka=None)) as running,
    ):
        stage = Stage(running, Path(name), options.peers.absolute(), data, options.scale)
        _run(stage, [row for row in every if row in (options.rows or every)], options.repeats)


if __name__ == "__main__":
    main()
