"""A question as the characters that carry its meaning."""

import re
import unicodedata
import zlib
from collections.abc import Sequence

_SPARE_TOKENS = 512  # unseen characters share these random vectors, so that they still differ
FIRST_KNOWN = 1 + _SPARE_TOKENS

# Only what shapes a sentence goes. Signs (<, %) stay, as does all within a number (3—5, .5).
_MARKS = r"""[\s,.!?;:'"()\[\]~_、。“”‘’《》【】「」『』—·]"""
_NOISE = re.compile(rf"((?<=\d){_MARKS}+(?=\d)|\.(?=\d))|{_MARKS}")
_MARK, _DIGIT = re.compile(_MARKS), re.compile(r"\d")  # quicker, where there is no number


def normalise(text: str) -> str:
    """Half-width, lower case, without spaces and sentence punctuation. Never empty."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    bare = _NOISE.sub(r"\1", folded) if _DIGIT.search(folded) else _MARK.sub("", folded)
    return bare or folded.strip() or text


class Alphabet(dict[str, int]):
    """Token numbers: 0 is padding, then come the spare ones, then the known characters."""

    def __init__(self, characters: Sequence[str]) -> None:
        super().__init__((each, n) for n, each in enumerate(characters, FIRST_KNOWN))
        self.size = FIRST_KNOWN + len(characters)

    def __missing__(self, character: str) -> int:
        return 1 + zlib.crc32(character.encode()) % _SPARE_TOKENS

    def encode(self, text: str) -> tuple[int, ...]:
        """With the network on a GPU, this is the slowest part of embedding."""
        return tuple(map(self.__getitem__, normalise(text)))
