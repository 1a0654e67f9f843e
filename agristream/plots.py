"""A figure that is drawn and saved whole, or not at all."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from agristream.output import whole_file
from agristream.terminal import say
from schemas.errors import FileError

_SUFFIXES = (".png", ".svg", ".pdf")
_CHINESE_FONTS = re.compile(r"CJK|Source Han|WenQuanYi|Droid Sans Fallback|SimHei|YaHei|PingFang")


def label(text: str) -> str:
    """Users' text, which between two dollar signs would be taken for a formula."""
    return " ".join(text.split())[:30].replace("$", r"\$")


@contextmanager
def plotted(path: Path | None) -> Iterator[Figure | None]:
    """Enter it before the slow work, so that a bad path is refused at once."""
    if path is None:
        yield None
        return
    if path.suffix.lower() not in _SUFFIXES:
        raise FileError(f"{path} must end in one of {', '.join(_SUFFIXES)}")
    fonts = sorted(filter(_CHINESE_FONTS.search, font_manager.get_font_names()))
    style = matplotlib.rc_context({"font.family": ["DejaVu Sans", *fonts[:1]]})
    with whole_file(path, overwrite=True) as file, style:
        yield (figure := Figure(layout="constrained"))
        with warnings.catch_warnings(record=True) as caught:
            figure.savefig(file, format=path.suffix[1:].lower())
    if any("missing from font" in str(each.message) for each in caught):
        say(f"{path} shows boxes for some characters: install a font such as Noto Sans CJK")
