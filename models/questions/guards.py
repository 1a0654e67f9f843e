"""What keeps two questions from being a `duplicate`, however sure a network is."""

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from itertools import combinations, groupby, pairwise

from models.questions.lexicon import EXACT, Meaning, Term
from schemas.lexicon import OPPOSED

_EMPTY = {"什么", "是否", "需要", "发生", "施用", "农药", "亩"}
_SUBJECTS = {*EXACT, "symptom", "other"}
_NAMED = {"病", "虫", "杂草"}  # what stands before one of these is likely part of a name
_OF_PEOPLE_TOO = {"中毒", "吃"}
_PIVOTS = {"前", "后", "先", "再", "换", "改种", "代替", "导致", "相比"}
_EITHER_WAY = {"和", "还是"}
_PEERS = {*EXACT, *OPPOSED, "action"}
_MIN_SAME = 5


def is_vague(meaning: Meaning) -> bool:
    """It names no subject (用什么药), or points at something that the text lacks (这是什么病)."""
    names = {term.name for term in meaning.terms}
    said = {term.name for term in meaning.terms if term.category not in ("filler", "asks")}
    pointing = "这" in names and _SUBJECTS.isdisjoint(term.category for term in meaning.terms)
    return said <= _EMPTY or pointing or "图片" in names


def differ(a: Meaning, b: Meaning, harmless: Set[str]) -> bool:
    """`harmless` has the words outside the lexicon that true pairs often differ in."""
    ours, theirs = {*a.terms} - {*b.terms}, {*b.terms} - {*a.terms}
    categories = [{term.category for term in side} for side in (ours, theirs)]
    names = {term.name for term in ours | theirs}
    return (
        any(category in EXACT for category in categories[0] | categories[1])
        or any(category in OPPOSED for category in categories[0] & categories[1])
        or _numbers(a) != _numbers(b)
        or ("我" in names and any(term.name in _OF_PEOPLE_TOO for term in a.terms))
        or any(term.category == "other" and term.name not in harmless for term in ours | theirs)
        or _extends_a_name(a, ours)
        or _extends_a_name(b, theirs)
        or not {*_unknown_places(a, ours)}.isdisjoint(_unknown_places(b, theirs))
        or _rebound(a, b)
        or _crossed(a, b)
    )


def _numbers(meaning: Meaning) -> list[Term]:
    return sorted(term for term in meaning.terms if term.category == "number")


def _extends_a_name(meaning: Meaning, unshared: Set[Term]) -> bool:
    """As 精 does in 精草铵膦."""
    unknown = {term for term in unshared if term.category == "other"}
    return any(
        (first in unknown and (second.category in EXACT or second.name in _NAMED))
        or (second in unknown and first.category in EXACT)
        for first, second in pairwise(meaning.terms)
    )


def _rebound(a: Meaning, b: Meaning) -> bool:
    """A shared term is denied in only one, or two have exchanged what they are said of."""
    ours, theirs = (
        {term: before.name for before, term in pairwise([Term("", ""), *said])}
        for said in ([term for term in each.terms if term.category != "filler"] for each in (a, b))
    )
    moved = {term: (ours[term], theirs[term]) for term in ours.keys() & theirs.keys()}
    moved = {term: move for term, move in moved.items() if move[0] != move[1]}
    said_of = {move for term, move in moved.items() if term.category in ("number", *OPPOSED)}
    return any("不" in move and term.category in _PEERS for term, move in moved.items()) or any(
        move[::-1] in said_of and _EITHER_WAY.isdisjoint(move) for move in said_of
    )


def _crossed(a: Meaning, b: Meaning) -> bool:
    """Two terms have exchanged roles: 先灌水再施肥 and 先施肥再灌水, but not A和B and B和A."""
    here, there = ({term: n for n, term in enumerate(each.terms)} for each in (a, b))
    shared = [term for term in here if term in there and term.category != "filler"]
    ahead, behind = set[str](), set[str]()  # terms that another has passed, in either way
    for first, second in combinations(sorted(shared, key=here.__getitem__), 2):
        if there[first] < there[second]:
            continue
        peers = first.category == second.category and first.category in _PEERS
        slots = _around(a, here[first]), _around(a, here[second])
        swapped = slots == (_around(b, there[second]), _around(b, there[first]))
        if peers or swapped:
            between = a.terms[here[first] : here[second]] + b.terms[there[second] : there[first]]
            if _EITHER_WAY.isdisjoint(term.name for term in between):
                return True
        ahead.add(first.name)
        behind.add(second.name)
    return not _PIVOTS.isdisjoint(ahead & behind)


def _around(meaning: Meaning, place: int) -> tuple[tuple[Term, ...], ...]:
    return meaning.terms[place - 1 : place], meaning.terms[place + 1 : place + 2]


def _unknown_places(meaning: Meaning, unshared: Set[Term]) -> Iterator[tuple[str, Term | None]]:
    """The neighbours of each stretch that only this question has, if the lexicon lacks a part.

    Two such stretches in one place are likely to be two names.
    """
    runs = [(own, list(run)) for own, run in groupby(meaning.terms, unshared.__contains__)]
    for place, (own, run) in enumerate(runs):
        if own and any(term.category == "other" for term in run):
            yield "after", runs[place - 1][1][-1] if place else None
            yield "before", runs[place + 1][1][0] if place + 1 < len(runs) else None


def harmless_words(pairs: Iterable[tuple[Meaning, Meaning, int]]) -> list[str]:
    """Those that were a difference in several true pairs, and at least a third of the time."""
    counts: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    for a, b, same in pairs:
        counts[same].update(t.name for t in {*a.terms} ^ {*b.terms} if t.category == "other")
    return sorted(
        name for name, count in counts[1].items() if count >= max(_MIN_SAME, counts[0][name] / 2)
    )
