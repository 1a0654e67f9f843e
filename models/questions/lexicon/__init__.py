"""The agricultural lexicon, and what a question means by it.

`things.tsv` has what questions are about, and `words.tsv` what they say and ask of it. Both are
model-written.
"""

import io
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from models.questions.features import fold, normalise
from models.questions.numbers import NUMERALS, is_numeral, number, quantity
from models.segmenter import segmenter
from schemas.errors import FileError
from schemas.events import fingerprint
from schemas.lexicon import OPPOSED, THINGS, WORDS, Entry, read_lexicon
from schemas.options import TableOptions

EXACT = (*THINGS, "number")  # a question with one of these more is another question
CATEGORIES = ("filler", *EXACT, *OPPOSED, *WORDS, "other")  # stored models depend on the order
_PER = {"亩", "公顷", "平方米", "次"}


class Term(NamedTuple):
    """An `other` is a character, or a Latin word, that the lexicon does not explain."""

    category: str
    name: str


_NOT, _WHETHER = Term("contrast", "不"), Term("word", "是否")
_O_CLOCK = Term("unit", "点")  # elsewhere it is "a little"


class Meaning(NamedTuple):
    wording: str
    terms: tuple[Term, ...]
    words: tuple[str, ...]  # each term as it was written

    def gist(self) -> str:
        """In the lexicon's own names, without fillers."""
        return "".join(t.name for t in self.terms if t.category != "filler") or self.wording


@cache
def _built_in() -> list[Entry]:
    files = sorted(Path(__file__).parent.glob("*.tsv"))
    return [entry for path in files for entry in read_lexicon(path, TableOptions(encoding="utf_8"))]


class Lexicon:
    """A later row takes its names from earlier ones. Rows of one category and name are one term."""

    def __init__(self, added: Sequence[Entry] = ()) -> None:
        entries = [*_built_in(), *added]
        self.digest = fingerprint(entries)
        self._terms: dict[str, tuple[Term, ...]] = {}
        for entry in entries:
            name, *synonyms = map(fold, entry.names())
            if entry.category == "phrase":
                terms = tuple(term for part in name.split("+") for term in self._known(part, entry))
            else:
                terms = (Term(entry.category, name),)
                synonyms.append(name)
            self._terms |= dict.fromkeys(filter(None, synonyms), terms)
        # The fewest words win. Of equally many, those that name things and numbers do.
        counts = dict.fromkeys(NUMERALS, 8) | {
            word: 2 ** (len(word) > 1) * (8 if terms[0].category in THINGS else 2)
            for word, terms in self._terms.items()
        }
        # jieba lets a character stand alone only if it is listed, or if no word starts there.
        counts = {word[0]: 1 for word in counts} | counts
        lines = "\n".join(f"{word} {count}" for word, count in counts.items())
        self._cut = segmenter(io.BytesIO(lines.encode())).cut
        for entry in added:
            self._check(entry.names()[1:] if entry.category == "phrase" else entry.names())

    def _check(self, names: list[str]) -> None:
        for name in names:
            if list(self._cut(fold(name), HMM=False)) != [fold(name)]:
                raise FileError(
                    f"{name!r} would never be found: a name has only common Chinese characters, "
                    "Latin letters, digits and + # & . % -"
                )

    def _known(self, name: str, entry: Entry) -> tuple[Term, ...]:
        if name not in self._terms:
            raise FileError(f"the phrase {entry.name} has {name!r}, which no row above it names")
        return self._terms[name]

    def read(self, text: str) -> Meaning:
        wording = normalise(text)
        found: list[tuple[Term, str]] = []
        for term, word in self._split(wording):
            term = _O_CLOCK if word == "点" and _ends_in_number(found) else term
            if term.category == "unit" and _ends_in_number(found):
                amount, written = found.pop()
                word = written + word
                each = term.name in _PER or any(t.name == "价格" for t, _ in found[-1:])
                if amount.name != "1" or not each:  # 一亩 is 每亩, and no amount
                    term = Term("number", quantity(amount.name, term.name))
            elif [each for each, _ in found[-2:]] == [term, _NOT]:
                found[-1] = _WHETHER, found[-1][1]  # 打不打 asks, and denies nothing
                continue
            found.append((term, word))
        # With no unit, 一 is more often an article, or part of an idiom.
        terms = (Term("other", word) if word == "一" else term for term, word in found)
        return Meaning(wording, tuple(terms), tuple(word for _, word in found))

    def _split(self, wording: str) -> Iterator[tuple[Term, str]]:
        for numeric, words in groupby(self._cut(wording, HMM=False), self._is_numeral):
            for word in ["".join(words)] if numeric else words:
                plain = Term("number", number(word)) if numeric else Term("other", word)
                yield from ((term, word) for term in self._terms.get(word, [plain]))

    def _is_numeral(self, word: str) -> bool:
        return word not in self._terms and is_numeral(word)


def _ends_in_number(found: list[tuple[Term, str]]) -> bool:
    """In one that has no unit yet."""
    return bool(found) and found[-1][0].category == "number" and is_numeral(found[-1][1][-1])
