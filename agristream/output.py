"""Files that commands write."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from schemas.errors import FileError


@contextmanager
def whole_file(path: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    """It gets its name only when it is complete and on disk, and only its owner can read it."""
    if path.exists() and not path.is_file():
        raise FileError(f"{path} is not a regular file")
    if path.exists() and path.stat().st_size and not overwrite:
        raise FileError(f"{path} exists: choose another name, or add --overwrite")
    if not path.parent.is_dir():
        raise FileError(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder, path.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
