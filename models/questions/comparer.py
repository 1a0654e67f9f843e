"""A model and a lexicon together: texts in; vectors, verdicts and their evidence out."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from models.questions.guards import is_vague
from models.questions.lexicon import Lexicon, Meaning, Term
from models.questions.model import Model
from schemas.lexicon import Entry
from schemas.results import Evidence, Verdict

Judgement = tuple[float, Verdict, Evidence]


class Comparer:
    def __init__(self, version: str, model: Model, added: Sequence[Entry] = ()) -> None:
        self.version, self.model = version, model
        lexicon = Lexicon(added)
        self.space = f"{version} {lexicon.digest[:8]}"  # vectors of two spaces cannot be compared
        self._read = lru_cache(20_000)(lexicon.read)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float16]:
        return self.model.embed([self._read(text) for text in texts]).astype(np.float16)

    def judge(
        self, pairs: Sequence[tuple[str, str]], labels: Sequence[int | None] | None = None
    ) -> list[Judgement]:
        """An expert's label, where a pair has one, stands in place of the model's verdict.

        But for a vague text's confirmation, which held for one asker and not for the next.
        """
        read = [(self._read(a), self._read(b)) for a, b in pairs]
        distinct = {(a.wording, b.wording): (a, b) for a, b in read}
        found = self.model.judge(list(distinct.values())) if pairs else []
        by_wording, judged = dict(zip(distinct, found, strict=True)), list[Judgement]()
        for (a, b), label in zip(read, labels or [None] * len(read), strict=True):
            if label is None or (label and (is_vague(a) or is_vague(b))):
                evidence = _evidence("wording" if a.wording == b.wording else "model", a, b)
                judged.append((*by_wording[a.wording, b.wording], evidence))
            else:
                verdict: Verdict = "duplicate" if label else "new"
                judged.append((float(label), verdict, _evidence("expert", a, b)))
        return judged


def _evidence(basis: Literal["wording", "expert", "model"], a: Meaning, b: Meaning) -> Evidence:
    ours, theirs = set(a.terms), set(b.terms)
    return Evidence(
        basis,
        shared=_by_category(term if term in theirs else None for term in a.terms),
        only_a=_by_category(None if term in theirs else term for term in a.terms),
        only_b=_by_category(None if term in ours else term for term in b.terms),
    )


def _by_category(terms: Iterable[Term | None]) -> dict[str, list[str]]:
    """Neighbouring characters that the lexicon does not explain are one name."""
    found: dict[str, list[str]] = {}
    last = None
    for term in terms:
        category = term and term.category
        if term and category == last == "other":
            found["other"][-1] += term.name
        elif term and category != "filler":
            found.setdefault(term.category, []).append(term.name)
        last = category
    return {category: list(dict.fromkeys(names)) for category, names in found.items()}
