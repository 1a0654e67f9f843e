"""A question as the characters that carry its meaning."""

import re
import unicodedata

# Spaces and punctuation, but for those that change a number: 1.5, 1-2, 1:500, -3, 30%.
_NOISE = re.compile(r"(?<=\d)[.:/~\-,](?=\d)|-(?=\d)|(?<=\d)[%‰]|([\W_])")


def normalise(text: str) -> str:
    """Half-width, lower case, without spaces and punctuation. Never empty."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _NOISE.sub(lambda found: "" if found[1] else found[0], folded) or folded.strip() or text
