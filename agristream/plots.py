"""A figure that is drawn and saved whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

from agristream.output import whole_file
from schemas.errors import FileError

_SUFFIXES = (".png", ".svg", ".pdf")


@contextmanager
def plotted(path: Path | None) -> Iterator[Figure | None]:
    """Enter it before the slow work, so that a bad path is refused at once."""
    if path is None:
        yield None
        return
    if path.suffix.lower() not in _SUFFIXES:
        raise FileError(f"{path} must end in one of {', '.join(_SUFFIXES)}")
    with whole_file(path, overwrite=True) as file:
        yield (figure := Figure(layout="constrained"))
        figure.savefig(file, format=path.suffix[1:].lower())
