"""The command, in a new home of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Row = dict[str, Any]


class Installation:
    def __init__(self, folder: Path) -> None:
        self._log = folder / "events.jsonl"
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("AGRISTREAM")}
        self._env["AGRISTREAM_HOME"] = str(folder / "home")

    def __call__(self, *words: str | Path) -> list[Row]:
        program = Path(sys.executable).with_name("agristream")
        printed = subprocess.check_output([program, *words], env=self._env)
        return list(map(json.loads, printed.splitlines()))

    def replay(self, events: Iterable[Row]) -> None:
        self._log.write_text("".join(json.dumps(each) + "\n" for each in events))
        self("replay", self._log)


@contextmanager
def installation() -> Iterator[Installation]:
    with tempfile.TemporaryDirectory() as folder:
        yield Installation(Path(folder))
