"""The characters that the encoder has vectors for."""

import zlib
from collections.abc import Sequence

_SPARE_TOKENS = 512  # unseen characters share these random vectors, so that they still differ
FIRST_KNOWN = 1 + _SPARE_TOKENS


class Alphabet(dict[str, int]):
    """Token numbers: 0 is padding, then come the spare ones, then the known characters."""

    def __init__(self, characters: Sequence[str]) -> None:
        super().__init__((each, n) for n, each in enumerate(characters, FIRST_KNOWN))
        self.size = FIRST_KNOWN + len(characters)

    def __missing__(self, character: str) -> int:
        return 1 + zlib.crc32(character.encode()) % _SPARE_TOKENS

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(map(self.__getitem__, text))
