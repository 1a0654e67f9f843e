import json
import random
import re
import subprocess
import sys

import pytest

from agristream.sample import fields
from tests.harness import click


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["replay", "events.jsonl"]])
def test_light_commands_do_not_import_pytorch(command, arguments):
    command.log([click("u", "x", 0)])
    command.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.split("|")[-1].strip() for line in command(*arguments).stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported


def test_the_networks_import_with_only_pytorch_and_numpy():
    script = (
        "import sys;"
        "sys.modules.update(dict.fromkeys(['msgspec', 'faiss', 'gensim', 'jieba', 'numba']));"
        "import agristream.sample, models.crop.network, models.height.network,"
        "models.questions.network, models.questions.aligner.network, models.recommender.network"
    )
    assert subprocess.run([sys.executable, "-P", "-c", script]).returncode == 0


def test_pytorchs_threads_do_not_spin_against_a_busy_neighbour(command):
    command.env.pop("GOMP_SPINCOUNT", None)
    command.env["OMP_DISPLAY_ENV"] = "verbose"
    counts = re.findall(r"GOMP_SPINCOUNT = '(\d+)'", command("train", "height").stderr)
    assert set(counts) == {"1000"}


def test_replay_sets_bad_lines_aside_once_and_exits_0(command):
    log = command.log([click("u", "x", 0), click("u", "", 1)])
    for _ in range(2):
        done = command("replay", log)
        assert (done.stdout, "events.jsonl, line 2: `item_id` is empty" in done.stderr) == (
            "",
            True,
        )
    assert len(command.rows("export", "clicks")) == len(command.rows("export", "dead-letters")) == 1


def test_train_skips_then_trains_and_score_answers_each_row_in_order(command, store):
    assert command("train").stderr.count("skipped: too few") == 4
    table = command.folder / "trees.csv"
    table.write_text("reading_id,dbh_cm\nsmall,5\nbad,-5\nlarge,40\n")
    rows = command.rows("score", table, "--kind", "reading", status=1)
    assert rows[0]["notes"] == ["height: no model yet"]

    command("replay", command.log(fields.trees(random.Random(0), 300)))
    assert "models promote height-1" in command("train", "height", "--variant", "paper").stderr
    command("models", "promote", "height-1")
    assert [(m["version"], m["live"]) for m in command.rows("models", "--json")] == [
        ("height-1", True)
    ]
    assert "height-1" in command("models").stdout
    small, bad, large = command.rows("score", table, "--kind", "reading", status=1)
    assert small["height_m"] < large["height_low_m"] < large["height_m"] < large["height_high_m"]
    assert ("dbh_cm" in bad["error"], bad["origin"]["line"]) == (True, 3)
    assert (len(store.export("scores")), store.export("dead-letters")) == (300, [])


def test_pairs_are_scored_without_labels(command):
    table = command.folder / "pairs.tsv"
    table.write_text("text_a\ttext_b\n稻瘟病？\t稻瘟病\n稻瘟病\t米价\n")
    rows = command.rows("score", table, "--kind", "pair")
    assert [row["verdict"] for row in rows] == ["duplicate", "new"]
    assert (rows[0]["probability"], rows[1]["probability"] < 0.1) == (1, True)
    assert rows[1]["evidence"]["only_a"] == {"disease": ["稻瘟病"]}


def test_record_keeps_unknown_fields_and_an_existing_log(command):
    event = click("u", "x", 0, referrer="首页")
    log = command.log([event])
    command("send", log)
    assert "--overwrite" in command("record", log, status=1).stderr
    command("record", log, "--overwrite")
    assert json.loads(log.read_text()) == event
