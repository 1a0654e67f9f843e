"""The wheel, built from what the image is built from, and used away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.harness import question

ROOT = Path(__file__).parents[1]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
    "root_packages"
]


def files(folder):
    return {
        path.relative_to(folder)
        for package in PACKAGES
        for path in (folder / package).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    context, site = tmp_path_factory.mktemp("context"), tmp_path_factory.mktemp("site")
    # A build in a checkout leaves out what git ignores.
    for name in (".gitignore", *re.findall("(?m)^!(.*)", (ROOT / ".dockerignore").read_text())):
        (context / name).parent.mkdir(exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, context / name)
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel"]
    subprocess.run(build, cwd=context, check=True)
    (wheel,) = context.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(unpacked):
    assert files(unpacked) == files(ROOT)
    kinds = {path.suffix for path in files(unpacked)}
    assert kinds >= {".py", ".safetensors", ".tsv", ".txt", ".html", ".js", ".css"}
    assert {path.name for path in unpacked.iterdir() if not path.suffix} == {*PACKAGES}


def test_the_wheel_alone_migrates_a_database_and_matches_questions(unpacked, alone, new_database):
    alone.env |= {"PYTHONPATH": str(unpacked), "AGRISTREAM_DATABASE_URL": new_database()}
    where = [sys.executable, "-P", "-c", "import store; print(store.__file__)"]
    assert subprocess.check_output(where, env=alone.env).startswith(os.fsencode(unpacked))
    alone("replay", alone.log([question("a", "稻瘟病怎么治"), question("b", "稻瘟病如何防治")]))
    assert [row["verdict"] for row in alone.rows("export", "matches")] == ["new", "duplicate"]
