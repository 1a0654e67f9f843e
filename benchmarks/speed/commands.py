"""Each command from its start to its exit, on a small input and a large one."""

import csv
import random
from collections.abc import Iterator
from pathlib import Path

from agristream.sample import fields, questions
from benchmarks.speed.stage import AGRISTREAM, Row, Site, Stage, Words

_SMALL = 200  # rows
_LARGE = {"clicks": 200_000, "readings": 20_000, "pairs": 5_000}


def table(stage: Stage) -> Iterator[str]:
    yield f"| `agristream …` | {_SMALL} rows, s | Large | s | MiB |\n" + "| --- " * 5 + "|"
    sizes = dict.fromkeys(_LARGE, _SMALL), {name: stage.sized(n) for name, n in _LARGE.items()}
    sites = stage.site(), stage.site()
    for steps in zip(*map(_steps, sites, sizes, strict=True), strict=True):
        small, large = (
            site.finish([AGRISTREAM, *words], keep=False)[1]
            for site, (_, _, words) in zip(sites, steps, strict=True)
        )
        name, kind, _ = steps[0]
        size = f"{sizes[1][kind]:,} {kind}" if kind else ""
        figures = f"{1 / small.rate:.1f} | {size} | {1 / large.rate:.1f} | {large.peak_mib:,.0f}"
        yield f"| {name} | {figures} |"


def _steps(site: Site, sizes: dict[str, int]) -> Iterator[tuple[str, str, Words]]:
    rng = random.Random(2)
    clicks = site.file(
        {
            "type": "click",
            "user_id": f"用户{rng.randrange(sizes['clicks'] // 10)}",
            "item_id": f"10.5281/{int(5_000 ** rng.random())}",
            "timestamp": 1_750_000_000_000 + 700 * n,
        }
        for n in range(sizes["clicks"])
    )
    soils = _csv(site.folder / "soils.csv", fields.soils(rng, sizes["readings"]))
    trees = _csv(site.folder / "trees.csv", fields.trees(rng, sizes["readings"]))
    pairs = _csv(site.folder / "pairs.csv", questions.pairs(rng, sizes["pairs"]))
    yield "`--help`", "", ["--help"]
    yield "`status`", "", ["status"]
    yield "`send`", "clicks", ["send", clicks]
    yield "`record`", "clicks", ["record", "log.jsonl.gz"]
    yield "`replay`", "clicks", ["replay", clicks]
    yield "`export clicks`", "clicks", ["export", "clicks"]
    yield "`export recommendations`, with no model", "clicks", ["export", "recommendations"]
    yield "`replay`, soils in CSV", "readings", ["replay", soils]
    yield "`replay`, trees in CSV", "readings", ["replay", trees]
    yield "`train crop`", "readings", ["train", "crop"]
    yield "`train height`", "readings", ["train", "height"]
    yield "`export scores`, of both, all due", "readings", ["export", "scores"]
    yield "`score`, soils", "readings", ["score", soils, "--kind", "reading"]
    yield "`score`, trees", "readings", ["score", trees, "--kind", "reading"]
    to_xlsx: Words = ["score", soils, "--kind", "reading", "--output", "scored.xlsx"]
    yield "`score`, soils into xlsx", "readings", to_xlsx
    yield "`score`, pairs", "pairs", ["score", pairs, "--kind", "pair"]
    yield "`backup`, of all that", "", ["backup", "backup.zip"]
    yield "`restore`", "", ["restore", "backup.zip", "--overwrite"]


def _csv(path: Path, rows: list[Row]) -> Path:
    names = [name for name in dict.fromkeys(key for row in rows for key in row) if name != "type"]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path
