"""Each question's match among the earlier ones."""

import threading
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from models.questions.features import wording_key
from schemas.events import TextPair
from schemas.results import Candidate, Match, PairScore
from store import backlog, lexicon, questions, records, results
from store.database import Connection
from store.questions import Asked
from streams import metrics
from streams.grouping import Case, best_first
from streams.live import Live

if TYPE_CHECKING:
    from indexer.index import Index
    from models.questions.comparer import Comparer
    from models.questions.model import Model
    from streams.question_index import QuestionIndex

# All that are judged are listed, which is how a change finds the matches that depend on it.
_RETRIEVED = 10
_LABELLED = 10  # the most candidates that come from confirmations, and from rejections
_REVISITED = 50  # wordings near an edited question, whose questions are matched again


class Matcher:
    """One that is used to `look_up` must not also `refresh`, and so see uncommitted rows."""

    def __init__(self, device: str) -> None:
        self._live: Live[Model] = Live("questions", device)
        self._device = device
        self._known: tuple[tuple[str, str | None], Comparer] | None = None
        self._stored: QuestionIndex | None = None
        self._coming: tuple[tuple[str, str | None], QuestionIndex] | None = None
        self._lock = threading.Lock()  # a thread that lost its connection no longer holds the other

    @metrics.INFERENCE["questions"].time()
    def compare(self, connection: Connection, pairs: Sequence[TextPair]) -> list[PairScore]:
        comparer = self._comparer(connection)
        wordings = [(wording_key(pair.text_a), wording_key(pair.text_b)) for pair in pairs]
        labels = questions.labels(connection, {first for first, _ in wordings})
        judged = comparer.judge(
            [(pair.text_a, pair.text_b) for pair in pairs], [labels[a].get(b) for a, b in wordings]
        )
        return [PairScore(*each, comparer.version) for each in judged]

    @metrics.INFERENCE["questions"].time()
    def look_up(self, connection: Connection, text: str) -> list[Candidate]:
        """The stored questions that are most like this one, best first. It stores nothing."""
        own = wording_key(text)
        with self._lock:
            comparer, index = self._follow(connection, writing=False)
            (nearest,) = index.search(comparer.embed([text]), _RETRIEVED)
        labels = questions.labels(connection, [own])[own]
        confirmed = [key for key, label in labels.items() if label][:_LABELLED]
        wanted = {own, *confirmed, *(each.key for each in nearest)}
        others = list(questions.first_with(connection, wanted).values())
        judged = comparer.judge(
            [(text, other.text) for other in others], [labels.get(each.wording) for each in others]
        )
        return best_first(
            Candidate(other.id, other.text, *each)
            for other, each in zip(others, judged, strict=True)
        )

    def prepare(self, connection: Connection, name: str, version: str | None) -> None:
        """Build the coming model's index. Its first use catches up with what came meanwhile."""
        model = self._live.prepare(connection, name, version)
        if name == "questions" and self._stored is not None:
            digest = lexicon.digest(connection)
            named = (version, model) if version and model else starter(self._device)
            stored = self._new_index(comparer_for(connection, *named))
            stored.follow(connection, writing=False)
            stored.index.catch_up()
            self._coming = (named[0], digest), stored

    def refresh(self, connection: Connection, ids: Sequence[str]) -> None:
        """The caller holds the lock `matches`."""
        due = questions.by_id(connection, ids)
        with self._lock:
            matches = _Batch(connection, *self._follow(connection), due).matches() if due else {}
        results.save(connection, "matches", matches)
        results.delete(connection, "matches", {*ids} - matches.keys())

    def near(self, connection: Connection, wordings: Collection[int]) -> list[str]:
        """The questions for which one of these wordings may have become a candidate."""
        with self._lock:
            index = self._follow(connection)[1]
            found = index.search(index.vectors(list(wordings)), _REVISITED)
        labelled = questions.labels(connection, wordings).values()
        nearest = {each.key for neighbours in found for each in neighbours}
        return questions.ids_with(connection, nearest.union(*labelled))

    def _follow(self, connection: Connection, writing: bool = True) -> tuple[Comparer, Index]:
        comparer = self._comparer(connection)
        if (coming := self._coming) and coming[1].comparer is comparer:
            self._known, self._stored, self._coming = (coming[0], comparer), coming[1], None
        elif self._stored is None or self._stored.comparer.space != comparer.space:
            self._stored = self._new_index(comparer)
        self._stored.follow(connection, writing)
        metrics.INDEX_SIZE.set(self._stored.index.size)
        return comparer, self._stored.index

    def _new_index(self, comparer: Comparer) -> QuestionIndex:
        from streams.question_index import QuestionIndex  # FAISS is loaded only where it is used

        return QuestionIndex(comparer, use_gpu=self._device != "cpu")

    def _comparer(self, connection: Connection) -> Comparer:
        version, model = self._live.get(connection) or starter(self._device)
        current = version, lexicon.digest(connection)
        if (coming := self._coming) and coming[0] == current:
            return coming[1].comparer
        if (known := self._known) is None or known[0] != current:
            known = self._known = current, comparer_for(connection, version, model)
        return known[1]


def starter(device: str) -> tuple[str, Model]:
    # PyTorch takes seconds to import, and a platform with no questions never needs it.
    from models.questions.model import starter_model
    from models.training import choose_device

    return starter_model(choose_device(device))


def comparer_for(connection: Connection, version: str, model: Model) -> Comparer:
    from models.questions.comparer import Comparer

    return Comparer(version, model, lexicon.read(connection))


class _Batch:
    """Questions that are matched together, each as if those before it had been matched already."""

    def __init__(
        self, connection: Connection, comparer: Comparer, index: Index, due: list[Asked]
    ) -> None:
        self._connection, self._comparer, self._index = connection, comparer, index
        self._cases = [Case(each) for each in due]
        self._labels = questions.labels(connection, {each.wording for each in due})
        self._known = {each.id: each for each in due}  # with their groups as they now stand

    @metrics.INFERENCE["questions"].time()
    def matches(self) -> dict[str, Match]:
        self._retrieve()
        self._group()
        sources = self._answered_duplicates()
        answers = records.answers.get(self._connection, set(sources.values()))
        return {
            (key := case.question.id): case.match(
                self._known[key].canonical_id,
                (sources[key], answers[sources[key]].text) if key in sources else None,
                self._comparer.version,
            )
            for case in self._cases
        }

    def _retrieve(self) -> None:
        due = [case.question for case in self._cases]
        vectors = self._index.vectors([each.wording for each in due])
        found = self._index.search(vectors, _RETRIEVED, [each.arrival for each in due])
        # Other wordings can have its vector, and so take the place of its own.
        nearest = [
            dict.fromkeys([question.wording, *(each.key for each in neighbours)])
            for question, neighbours in zip(due, found, strict=True)
        ]
        wanted = set[int]().union(*nearest, *self._labels.values())
        first, pairs = questions.first_with(self._connection, wanted), []
        for case, wordings in zip(self._cases, nearest, strict=True):
            pairs += [(case, first[wording]) for wording in wordings]
            labels = self._labels[case.question.wording]
            for label in (1, 0) if labels else ():
                others = [first[key] for key in labels if labels[key] == label and key in first]
                others.sort(key=lambda other: other.arrival)
                pairs += [(case, other) for other in others[:_LABELLED]]
        self._judge(pairs)

    def _judge(self, pairs: Iterable[tuple[Case, Asked]]) -> None:
        """Make each a candidate of its case, if it came earlier."""
        pairs = [
            (case, other)
            for case, other in pairs
            if other.arrival < case.question.arrival and other.id not in case.candidates
        ]
        judged = self._comparer.judge(
            [(case.question.text, other.text) for case, other in pairs],
            [self._labels[case.question.wording].get(other.wording) for case, other in pairs],
        )
        for (case, other), judgement in zip(pairs, judged, strict=True):
            self._known.setdefault(other.id, other)
            case.candidates[other.id] = Candidate(other.id, other.text, *judgement)

    def _group(self) -> None:
        known = self._known
        wanted = {known[key].canonical_id for case in self._cases for key in case.duplicates()}
        known |= {each.id: each for each in questions.by_id(self._connection, wanted - {*known})}

        def head(key: str) -> Asked:
            return known.get(known[key].canonical_id, known[key])  # it may just have been withdrawn

        moved = {}
        for case in self._cases:
            self._judge((case, head(key)) for key in case.duplicates())
            heads = {key: head(key).id for key in case.candidates}
            sponsors = [key for key in case.confirmed() if self._are_same(known[key], head(key))]
            if (canonical_id := case.join(heads, sponsors)) != case.question.canonical_id:
                moved[case.question.id] = canonical_id
                known[case.question.id] = case.question._replace(canonical_id=canonical_id)
        if moved:
            questions.regroup(self._connection, moved)
            followers = dependants(self._connection, moved) - {c.question.id for c in self._cases}
            backlog.add(self._connection, "matches", sorted(followers))

    def _are_same(self, member: Asked, head: Asked) -> bool:
        """A stored group may be out of date, as after an edit or with a new model."""
        if member.id == head.id:
            return True
        label = questions.labels(self._connection, [member.wording])[member.wording]
        ((_, verdict, _),) = self._comparer.judge(
            [(member.text, head.text)], [label.get(head.wording)]
        )
        return verdict == "duplicate"

    def _answered_duplicates(self) -> dict[str, str]:
        """For each question its best duplicate that has an answer, looked for in its group too."""

        def source(case: Case) -> str | None:
            return next((key for key in case.duplicates() if self._known[key].answered), None)

        groups = [
            (case, self._known[case.question.id].canonical_id)
            for case in self._cases
            if case.duplicates() and not source(case)
        ]
        first = questions.first_answered(self._connection, {group for _, group in groups})
        self._judge((case, first[group]) for case, group in groups if group in first)
        return {case.question.id: key for case in self._cases if (key := source(case))}


def dependants(connection: Connection, ids: Collection[str]) -> set[str]:
    """The matches that name one of these questions, or could now take its answer."""
    return {*results.matches_naming(connection, ids), *questions.served_by(connection, ids)}
