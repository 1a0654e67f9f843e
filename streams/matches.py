"""Each question's match among the earlier ones."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from models.questions import fallback
from models.questions.fallback import Comparer
from schemas.events import Question, TextPair
from schemas.results import Candidate, Match, PairScore, Verdict
from store import records, results
from store.database import Connection, transaction_id
from store.records import Stored
from streams.live import Live

if TYPE_CHECKING:
    from indexer.index import Neighbour

# All that are retrieved are listed, which is how a withdrawal finds the matches that it changes.
_RETRIEVED = 10
_REVISITED = 50  # neighbours of an edited question that are matched again
_STRENGTH: dict[Verdict, int] = {"duplicate": 2, "similar": 1, "new": 0}


class _Questions:
    """The stored questions as one model sees them. It follows the table, rollbacks included."""

    def __init__(self, version: str, comparer: Comparer, use_gpu: bool) -> None:
        from indexer.index import Index  # FAISS is loaded only where questions are matched

        self.version, self.comparer = version, comparer
        self.index = Index(comparer.embed([]).shape[1], use_gpu)
        self.stored: dict[str, Stored[Question]] = {}
        self._revision = 0
        self._transaction = ""
        self._unconfirmed: set[str] = set()  # read in a transaction that may not have committed

    def follow(self, connection: Connection) -> None:
        transaction = transaction_id(connection)
        rows = records.questions.since(connection, self._revision, also=self._unconfirmed)
        present = {row.event.key: row for row in rows if not row.event.withdrawn}
        gone = list((self._unconfirmed | {row.event.key for row in rows}) - present.keys())
        changed = {key: row for key, row in present.items() if self.stored.get(key) != row}
        vectors = self.comparer.embed([row.event.text for row in changed.values()])

        self.index.remove(gone)
        self.index.put(list(changed), vectors, [row.arrival for row in changed.values()])
        for key in gone:
            self.stored.pop(key, None)
        self.stored |= changed
        if transaction != self._transaction:
            self._transaction, self._unconfirmed = transaction, set()
        self._unconfirmed |= {row.event.key for row in rows if row.revision > self._revision}
        self._revision = max([self._revision, *(row.revision for row in rows)])


class Matcher:
    def __init__(self, device: str) -> None:
        self._live: Live[Comparer] = Live("questions", device)
        self._use_gpu = device != "cpu"
        self._questions: _Questions | None = None
        self._lock = threading.Lock()  # a thread that lost its connection no longer holds the other

    def compare(self, connection: Connection, pairs: Sequence[TextPair]) -> list[PairScore]:
        version, comparer = self._comparer(connection)
        judged = fallback.compare(comparer, [(pair.text_a, pair.text_b) for pair in pairs])
        return [PairScore(probability, verdict, version) for probability, verdict in judged]

    def refresh(
        self, connection: Connection, ids: Sequence[str], edited: Sequence[str] = ()
    ) -> None:
        """The caller holds the lock `matches`."""
        with self._lock:
            version, comparer = self._comparer(connection)
            if self._questions is None or self._questions.version != version:
                self._questions = _Questions(version, comparer, self._use_gpu)
            questions, index = self._questions, self._questions.index
            questions.follow(connection)

            moved = index.vectors([key for key in edited if key in questions.stored])
            near = [each.id for found in index.search(moved, _REVISITED) for each in found]
            due = [key for key in dict.fromkeys([*ids, *near]) if key in questions.stored]
            arrivals = [questions.stored[key].arrival for key in due]
            neighbours = index.search(index.vectors(due), _RETRIEVED, before=arrivals)
            answers = records.answers.get(connection, {n.id for found in neighbours for n in found})
            texts = {key: answer.text for key, answer in answers.items()}
            matches = {
                key: _match(questions, key, found, texts)
                for key, found in zip(due, neighbours, strict=True)
            }
        results.save(connection, "matches", matches)
        results.delete(connection, "matches", {*ids} - matches.keys())

    def _comparer(self, connection: Connection) -> tuple[str, Comparer]:
        return self._live.get(connection) or (fallback.VERSION, fallback.Overlap())


def _match(
    questions: _Questions, key: str, neighbours: "list[Neighbour]", answers: dict[str, str]
) -> Match:
    text = questions.stored[key].event.text
    judged: list[tuple[Verdict, Candidate]] = []
    for other, cosine in neighbours:
        other_text = questions.stored[other].event.text
        probability, verdict = questions.comparer.judge(text, other_text, cosine)
        judged.append((verdict, Candidate(other, probability, other_text)))
    judged.sort(key=lambda pair: (-_STRENGTH[pair[0]], -pair[1].probability))
    same = [candidate.question_id for verdict, candidate in judged if verdict == "duplicate"]
    return Match(
        question_id=key,
        text=text,
        verdict=judged[0][0] if judged else "new",
        candidates=[candidate for _, candidate in judged],
        answer=next((answers[other] for other in same if other in answers), None),
        model_version=questions.version,
    )
