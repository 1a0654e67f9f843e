"""Stream questions, then their paraphrases, then their near misses, through a new installation.

python -m benchmarks.rice tests/data/written_triples.tsv
"""

import csv
import sys
from pathlib import Path
from typing import Any

from benchmarks.installation import installation


def figures(matches: dict[str, Any], count: int) -> dict[str, float]:
    """The shares of paraphrases whose best candidate is their question, and all other merges."""
    verdicts = [
        match["verdict"]
        for n in range(count)
        if (match := matches[f"paraphrase-{n}"])["candidates"][0]["question_id"] == f"question-{n}"
    ]
    merged = verdicts.count("duplicate")
    return {
        "found": (len(verdicts) - verdicts.count("new")) / count,
        "merged": merged / count,
        "wrong_merges": sum(each["verdict"] == "duplicate" for each in matches.values()) - merged,
    }


def main() -> None:
    with Path(sys.argv[1]).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    with installation() as command:
        command.replay(
            {"type": "question", "question_id": f"{column}-{n}", "text": row[column]}
            for column in ("question", "paraphrase", "near_miss")
            for n, row in enumerate(rows)
        )
        matches = command("export", "matches")
    print(figures({each["question_id"]: each for each in matches}, len(rows)))


if __name__ == "__main__":
    main()
