"""A question as the characters that carry its meaning."""

import hashlib
import re
import unicodedata

from schemas.folding import simplifier

# Only what shapes a sentence goes. Signs (<, %) stay, as does all within a number (3—5, .5).
_MARKS = r"""[\s,.!?;:'"()\[\]~_、。“”‘’《》【】「」『』—·\u200b-\u200f\ufeff\ufe0f🙏😊🌹]"""
_NOISE = re.compile(rf"((?<=\d){_MARKS}+(?=\d)|[.—](?=\d))|{_MARKS}")
_MARK, _DIGIT = re.compile(_MARKS), re.compile(r"\d")  # quicker, where there is no number

_PEOPLE = "(?:各位|哪位)?(?:老师|专家|师傅|教授|农技员|老乡|朋友|农友|网友|高手|大神)们?"
_ANYONE = f"(?:{_PEOPLE}|大家|各位|你们|您们|你|您)"
_THANKS = f"(?:非常|十分|万分|先)?(?:谢谢|多谢|感谢|辛苦了|拜托了?){_ANYONE}?[了啦啊]?"
_GREETINGS = re.compile(
    f"(?:{_ANYONE}(?:早上|上午|中午|下午|晚上)?好(?![多像些几久])|{_PEOPLE}(?=[你您请麻想])|{_THANKS}"
    f"|(?:我想|想|麻烦)?(?:请问|请教|咨询一?下|问一?下|问问)(?:一?下)?(?:{_PEOPLE})?"
    "|打扰(?:一下|了)|求助|求教)+"
)
_FAREWELLS = re.compile(
    f"(?:{_THANKS}|(?:请|求|望|麻烦){_ANYONE}?(?:指教|指导|指点|解答|赐教|回复|告知)(?:一?下)?|在线等){{1,4}}$"
)


def fold(text: str) -> str:
    """Simplified, half-width and lower case, without spaces and sentence punctuation."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("°c", "度").replace("〇", "零")
    bare = _NOISE.sub(r"\1", folded) if _DIGIT.search(folded) else _MARK.sub("", folded)
    return simplifier()(bare)


def normalise(text: str) -> str:
    """Its wording: folded, and without greetings and thanks. Never empty."""
    folded = fold(text)
    greeting = _GREETINGS.match(folded)
    return _FAREWELLS.sub("", folded[greeting.end() if greeting else 0 :]) or folded or text


def wording_key(text: str) -> int:
    """The same number for all texts of one wording. Stored keys depend on this form."""
    digest = hashlib.blake2b(normalise(text).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
