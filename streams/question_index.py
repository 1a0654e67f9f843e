"""The stored wordings as one model and lexicon see them."""

from collections.abc import Sequence

import numpy as np

from indexer.index import Index
from models.questions.comparer import Comparer
from store import questions
from store.database import Connection, transaction_id
from store.questions import Wording

_AT_ONCE = 20_000


class QuestionIndex:
    """It follows the table, rollbacks included, and embeds only what has no stored vector."""

    def __init__(self, comparer: Comparer, use_gpu: bool) -> None:
        self.comparer = comparer
        self.index = Index(comparer.model.dimensions, use_gpu)
        self._revision = 0
        self._transaction = ""
        self._unconfirmed: set[int] = set()  # read in a transaction that may not have committed

    def follow(self, connection: Connection) -> None:
        space = self.comparer.space
        # A rollback takes the newest rows, so if the last that was read stands, all do.
        if self._unconfirmed and not questions.has_revision(connection, self._revision):
            again = questions.these_wordings(connection, space, self._unconfirmed)
            self.index.remove(list(self._unconfirmed - {row.wording for row in again}))
            self._take(connection, again)
        if (transaction := transaction_id(connection)) != self._transaction:
            self._transaction, self._unconfirmed = transaction, set()
        while rows := questions.wordings_since(connection, space, self._revision, _AT_ONCE):
            self._unconfirmed |= {row.wording for row in rows}
            self._take(connection, rows)
            self._revision = rows[-1].revision

    def _take(self, connection: Connection, rows: Sequence[Wording]) -> None:
        self.index.remove([row.wording for row in rows if row.arrival is None])
        arrivals = {row.wording: row.arrival for row in rows if row.arrival is not None}
        stored = {row.wording: row.vector for row in rows if row.vector}
        self._put(list(stored), b"".join(stored.values()), arrivals)
        if missing := questions.first_with(connection, arrivals.keys() - stored.keys()):
            vectors = self.comparer.embed([each.text for each in missing.values()]).tobytes()
            questions.save_vectors(connection, self.comparer.space, list(missing), vectors)
            self._put(list(missing), vectors, arrivals)

    def _put(self, wordings: list[int], vectors: bytes, arrivals: dict[int, int]) -> None:
        shaped = np.frombuffer(vectors, np.float16).reshape(-1, self.comparer.model.dimensions)
        self.index.put(wordings, shaped, [arrivals[each] for each in wordings])
