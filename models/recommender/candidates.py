"""The most promising items of the whole catalogue, and how near they lie to a user's clicks."""

import numpy as np
from numpy.typing import NDArray

from models.compiled import compiled
from models.recommender.sparse import Rows, Table


def choose(promise: Table, allowed: NDArray[np.bool_], barred: Rows, count: int) -> Rows:
    """Each line's highest columns in no order, padded with 0. It spoils `promise`."""
    chosen = np.zeros((len(promise), min(count, len(allowed))), dtype=np.int64)
    low, high = promise.min(), promise.max() + np.float32(1)
    promise[:, ~allowed] = -np.inf
    np.put_along_axis(promise, barred, -np.inf, 1)
    _highest(promise, low, high, chosen)
    return chosen


@compiled
def _highest(table: Table, lowest: np.float32, beyond: np.float32, chosen: Rows) -> None:
    """It halves its way to the threshold, since counting is many times faster than sorting."""
    wanted = chosen.shape[1]
    for line in range(len(table)):
        values, low, high, above = table[line], lowest, beyond, 0
        while above < wanted:
            middle, count = (low + high) / np.float32(2), 0
            if not low < middle < high:
                break
            for column in range(len(values)):
                count += 1 if values[column] >= middle else 0
            if count > wanted:
                low = middle
            else:
                high, above = middle, count
        place, ties = 0, wanted - above
        low = low if ties else high
        for column in range(len(values)):
            if values[column] >= low and (values[column] >= high or ties):
                ties -= 1 if values[column] < high else 0
                chosen[line, place] = column
                place += 1


def cosines(vectors: Table, history: Rows, candidates: Rows) -> Table:
    """(users, history, candidates). Row 0 pads a history."""
    found = np.zeros((*history.shape, candidates.shape[1]), dtype=np.float32)
    _dot(vectors, history, candidates, found)
    return found


@compiled
def _dot(vectors: Table, history: Rows, candidates: Rows, found: Table) -> None:
    for user in range(len(history)):
        for place, theirs in enumerate(candidates[user]):
            for age, ours in enumerate(history[user]):
                if not ours:
                    break
                total = np.float32(0)
                for n in range(vectors.shape[1]):
                    total += vectors[ours, n] * vectors[theirs, n]
                found[user, age, place] = total
