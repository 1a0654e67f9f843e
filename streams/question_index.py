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

    def follow(self, connection: Connection, writing: bool) -> None:
        """A writer holds the lock `matches`. No reader may come after a writer."""
        space = self.comparer.space
        # A rollback takes the newest rows, so if the last that was read stands, all do.
        if self._unconfirmed and not questions.has_revision(connection, self._revision):
            again = questions.these_wordings(connection, space, self._unconfirmed)
            self.index.remove(list(self._unconfirmed - {row.wording for row in again}))
            self._take(connection, again, writing)
        if writing and (transaction := transaction_id(connection)) != self._transaction:
            self._transaction, self._unconfirmed = transaction, set()
        while rows := questions.wordings_since(connection, space, self._revision, _AT_ONCE):
            if writing:
                self._unconfirmed |= {row.wording for row in rows}
            self._take(connection, rows, writing)
            self._revision = rows[-1].revision

    def _take(self, connection: Connection, rows: Sequence[Wording], saving: bool) -> None:
        self.index.remove([row.wording for row in rows if row.arrival is None])
        arrivals = {row.wording: row.arrival for row in rows if row.arrival is not None}
        stored = {row.wording: row.vector for row in rows if row.vector and row.arrival is not None}
        self._put(list(stored), b"".join(stored.values()), arrivals)
        self._put(*_embed_missing(connection, self.comparer, rows, saving), arrivals)

    def _put(self, wordings: list[int], vectors: bytes, arrivals: dict[int, int]) -> None:
        shaped = np.frombuffer(vectors, np.float16).reshape(-1, self.comparer.model.dimensions)
        self.index.put(wordings, shaped, [arrivals[each] for each in wordings])


def embed_all(connection: Connection, comparer: Comparer) -> None:
    """Store the vectors of a coming model, once for all processes, while questions go on coming."""
    revision = 0
    while rows := questions.wordings_since(connection, comparer.space, revision, _AT_ONCE):
        _embed_missing(connection, comparer, rows, saving=True)
        revision = rows[-1].revision


def _embed_missing(
    connection: Connection, comparer: Comparer, rows: Sequence[Wording], saving: bool
) -> tuple[list[int], bytes]:
    wanted = [row.wording for row in rows if row.arrival is not None and not row.vector]
    if not (missing := questions.first_with(connection, wanted)):
        return [], b""
    vectors = comparer.embed([each.text for each in missing.values()]).tobytes()
    if saving:
        questions.save_vectors(connection, comparer.space, list(missing), vectors)
    return list(missing), vectors
