"""How far three measured trees cut the error in plots that training has not seen.

python -m benchmarks.new_plots TREES.csv [ATTRIBUTE ...]

The table has `dbh_cm`, `height_m`, `plot_id`, `species`, those attributes, and `split_grouped`,
which is `train` or `test` for whole plots.
"""

import csv
import math
import random
import statistics
import sys
from collections import Counter
from pathlib import Path

from benchmarks.installation import Installation, Row, installation

_MEASURED = 3


def _reading(number: int, row: dict[str, str], attributes: list[str]) -> Row:
    return {
        "type": "reading",
        "reading_id": str(number),
        **{name: float(row[name]) for name in ("dbh_cm", "height_m")},
        **{name: row[name] for name in ("plot_id", "species")},
        "attributes": {name: row[name] for name in attributes},
    }


def _figures(command: Installation, trees: list[Row]) -> dict[str, float]:
    scores = {each["reading_id"]: each for each in command("export", "scores")}
    pairs = [(scores[tree["reading_id"]], tree["height_m"]) for tree in trees]
    return {
        "rmse": math.sqrt(statistics.mean((s["height_m"] - h) ** 2 for s, h in pairs)),
        "coverage": statistics.mean(s["height_low_m"] <= h <= s["height_high_m"] for s, h in pairs),
    }


def main() -> None:
    with Path(sys.argv[1]).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    random.Random(0).shuffle(rows)
    learned, measured, asked, counts = [], [], [], Counter[str]()
    for number, row in enumerate(rows):
        tree = _reading(number, row, sys.argv[2:])
        counts[row["plot_id"]] += 1
        if row["split_grouped"] == "train":
            learned.append(tree)
        elif counts[row["plot_id"]] <= _MEASURED:
            measured.append(tree)
        else:
            asked.append(tree)
    with installation() as command:
        command.replay(learned)
        command("train", "height")
        command.replay({**tree, "height_m": None} for tree in asked)
        print("none measured:", _figures(command, asked))
        command.replay(measured)
        print(f"{_MEASURED} measured:", _figures(command, asked))


if __name__ == "__main__":
    main()
