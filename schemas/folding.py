"""The form in which text is compared."""

import unicodedata
from collections.abc import Callable
from functools import cache


@cache
def _simplifier() -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC("t2s").convert
    return convert


def fold(text: str) -> str:
    """The same in any letter case and width, and in Traditional or Simplified characters."""
    if text.isascii():
        return text.lower()
    return _simplifier()(unicodedata.normalize("NFKC", text).casefold())
