"""A question as the characters that carry its meaning."""

import re
import unicodedata

# Only what shapes a sentence goes. Signs (<, %) stay, as does all within a number (3—5, .5).
_MARKS = r"""[\s,.!?;:'"()\[\]~_、。“”‘’《》【】「」『』—·]"""
_NOISE = re.compile(rf"((?<=\d){_MARKS}+(?=\d)|\.(?=\d))|{_MARKS}")


def normalise(text: str) -> str:
    """Half-width, lower case, without spaces and sentence punctuation. Never empty."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _NOISE.sub(r"\1", folded) or folded.strip() or text
