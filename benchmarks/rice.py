"""Stream questions, then their paraphrases, then their near misses, through a new installation.

python -m benchmarks.rice tests/data/written_triples.tsv
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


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
    events = "".join(
        json.dumps({"type": "question", "question_id": f"{column}-{n}", "text": row[column]}) + "\n"
        for column in ("question", "paraphrase", "near_miss")
        for n, row in enumerate(rows)
    )
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "questions.jsonl")).write_text(events)
        env = {k: v for k, v in os.environ.items() if not k.startswith("AGRISTREAM")}
        env["AGRISTREAM_HOME"] = f"{folder}/home"
        program = Path(sys.executable).with_name("agristream")
        subprocess.run([program, "replay", log], env=env, check=True)
        lines = subprocess.check_output([program, "export", "matches"], env=env).splitlines()
    print(figures({each["question_id"]: each for each in map(json.loads, lines)}, len(rows)))


if __name__ == "__main__":
    main()
