"""The form in which text is compared."""

import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache


@cache
def simplifier() -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC("t2s").convert
    return convert


def fold(text: str) -> str:
    """The same in any letter case and width, and in Traditional or Simplified characters."""
    if text.isascii():
        return text.lower()
    return simplifier()(unicodedata.normalize("NFKC", text).casefold())


@lru_cache(maxsize=2**14)
def level(text: str) -> str:
    """One class, however it is written or spaced: `Sandy loam` is `sandy_loam`."""
    return " ".join(fold(text).replace("_", " ").split())
