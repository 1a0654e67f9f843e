"""A question's terms as the aligner's rows, and made-up pairs that teach it what must hold."""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Self

import msgspec
import numpy as np

from models.questions.aligner.network import (
    CATEGORY,
    CHARACTERS,
    KEY,
    MAX_TERMS,
    UNKNOWN,
    Example,
    Question,
)
from models.questions.lexicon import CATEGORIES, EXACT, Meaning, Term
from schemas.lexicon import OPPOSED

CATEGORY_NUMBERS = {category: number for number, category in enumerate(CATEGORIES, 1)}
_MIN_TERM_COUNT, _MIN_WORD_COUNT = 4, 8
_SWAPPED = {CATEGORY_NUMBERS[each] for each in (*EXACT, *OPPOSED, "action", "other")}
_ADDED = [
    CATEGORY_NUMBERS[each] for each in ("word", "word", "action", "part", "symptom", "weather")
]
_MADE_UP = 0.15  # for each pair that is the same, so many of each made-up kind


@lru_cache(2**16)
def term_key(term: Term) -> int:
    digest = hashlib.blake2b(":".join(term).encode(), digest_size=7).digest()
    return 1 + int.from_bytes(digest)


class Vocabulary(msgspec.Struct, frozen=True):
    """What has a vector of its own. Things and numbers have none: one pest counts like another."""

    terms: tuple[Term, ...] = ()
    words: tuple[str, ...] = ()

    def extended(self, meanings: Iterable[Meaning]) -> Self:
        found = [
            (term, word)
            for meaning in meanings
            for term, word in zip(meaning.terms, meaning.words, strict=True)
            if term.category not in EXACT
        ]
        terms, words = Counter(term for term, _ in found), Counter(word for _, word in found)
        return type(self)(
            (*dict.fromkeys([*self.terms, *(t for t in terms if terms[t] >= _MIN_TERM_COUNT)]),),
            (*dict.fromkeys([*self.words, *(w for w in words if words[w] >= _MIN_WORD_COUNT)]),),
        )


class Coder:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._terms = {term: n for n, term in enumerate(vocabulary.terms, UNKNOWN + 1)}
        self._words = {word: n for n, word in enumerate(vocabulary.words, UNKNOWN + 1)}
        self.sizes = len(self._terms) + 2, len(self._words) + 2, len(CATEGORIES) + 1

    def rows(self, meaning: Meaning) -> Question:
        return np.array(
            [
                (
                    term_key(term),
                    self._terms.get(term, UNKNOWN),
                    self._words.get(word, UNKNOWN),
                    CATEGORY_NUMBERS[term.category],
                    *map(ord, word[:CHARACTERS].ljust(CHARACTERS, "\0")),
                )
                for term, word in zip(meaning.terms[:MAX_TERMS], meaning.words, strict=False)
            ]
        )


class Variations:
    """Labelled pairs seldom differ in just one term, or in none, but questions in a stream do."""

    def __init__(self, questions: Iterable[Question], seed: int) -> None:
        self._rng = random.Random(seed)
        self._implied = {term_key(Term("word", "水稻")), term_key(Term("site", "田"))}
        self._pools: dict[int, list[list[int]]] = defaultdict(list)
        counts: Counter[int] = Counter()
        for row in (row for question in questions for row in question.tolist()):
            counts[row[KEY]] += 1
            if counts[row[KEY]] <= 10:  # rare terms get their turn too
                self._pools[row[CATEGORY]].append(row)

    def of(self, examples: Sequence[Example]) -> list[Example]:
        rng, made = self._rng, list[Example]()
        for a, b, same in examples:
            if same and rng.random() < _MADE_UP:
                made.append((a, self._terser(a), 1))
            for change in (self._swapped, self._added_to):
                if same and rng.random() < _MADE_UP:
                    made += change(a, b if rng.random() < 0.7 else self._terser(a))
        return made

    def _terser(self, question: Question) -> Question:
        idle = CATEGORY_NUMBERS["filler"]
        kept = [
            (row[CATEGORY] != idle and row[KEY] not in self._implied) or self._rng.random() < 0.5
            for row in question.tolist()
        ]
        return question[kept] if any(kept) else question

    def _swapped(self, a: Question, b: Question) -> list[Example]:
        """One shared term gives way to another of its category."""
        keys = set(a[:, KEY].tolist())
        places = [
            n for n, row in enumerate(b.tolist()) if row[CATEGORY] in _SWAPPED and row[KEY] in keys
        ]
        if not places:
            return []
        place = self._rng.choice(places)
        return self._with(a, b[:place], b[place, CATEGORY], b[place + 1 :])

    def _added_to(self, a: Question, b: Question) -> list[Example]:
        """One more term is one more condition."""
        place = self._rng.randrange(len(b))
        return self._with(a, b[:place], self._rng.choice(_ADDED), b[place:])

    def _with(self, a: Question, start: Question, category: int, end: Question) -> list[Example]:
        if not self._pools[category]:
            return []
        changed = np.vstack([start, row := self._rng.choice(self._pools[category]), end])
        is_new = row[KEY] not in a[:, KEY] and (changed[:, KEY] == row[KEY]).sum() == 1
        return [(a, changed, 0)] if is_new else []
