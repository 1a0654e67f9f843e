"""Data goes to standard output; progress and messages go to standard error."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

_LINE_SECONDS = 5  # between progress lines, where standard error is not a terminal
_CONTROLS = dict.fromkeys([*range(0x0A), *range(0x0B, 0x20), *range(0x7F, 0xA0)], " ")

# Users' text is never read as markup.
messages = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
screen = Console(markup=False, emoji=False, highlight=False)
_log: logging.Logger | None = None


def plain(text: str) -> str:
    """Without the control characters by which text could steer a terminal."""
    return text.translate(_CONTROLS)


def say(text: str, level: int = logging.INFO) -> None:
    if _log is None:
        messages.print(plain(text))
    else:
        _log.log(level, text)


def say_to(log: logging.Logger) -> None:
    """From now on messages are records of this log, and progress is told in them."""
    global _log
    _log = log


def write_lines(lines: Iterable[bytes]) -> None:
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)
    sys.stdout.buffer.flush()


class Bar:
    def __init__(self, display: Progress, title: str, total: int | None) -> None:
        self._display, self._title, self._total = display, title, total
        self._task = display.add_task(plain(title), total=total, state="")
        self._written = time.monotonic()
        self.done = 0

    def advance(self, count: int = 1) -> None:
        self.show(self.done + count, self._total)

    def show(self, done: int, total: int | None, note: str = "") -> None:
        self.done = done
        state = f"{done:,}" + (f" of {total:,}" if total else "") + note
        self._display.update(self._task, completed=done, total=total, state=state)
        if self._display.disable and time.monotonic() - self._written > _LINE_SECONDS:
            self._written = time.monotonic()
            say(f"{self._title}: {state}")


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Bar]:
    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[state]}", markup=False),
        TimeElapsedColumn(),
        console=messages,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=_log is not None or not messages.is_terminal,
    ) as display:
        yield Bar(display, title, total)
