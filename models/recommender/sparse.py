"""Sparse rows, and their products for just the pairs that are asked about."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from models.compiled import compiled

Rows = NDArray[np.integer]
Table = NDArray[np.float32]
# Unsigned, or each look-up would check for a negative index.
Parts = tuple[NDArray[np.uint32], NDArray[np.uint32], Table]

BUCKETS = 2**20  # terms are hashed, so that a new item needs no new vocabulary


def stack(bags: Iterable[Table]) -> csr_array:
    """With a column for each bucket that is used, in their order."""
    every = list(bags)
    ends = np.cumsum([0, *(bag.shape[1] for bag in every)]).astype(np.int32)
    buckets, weights = np.concatenate(every, axis=1)
    used = np.zeros(BUCKETS, dtype=bool)
    used[buckets := buckets.astype(np.int32)] = True
    columns = used.cumsum(dtype=np.int32)
    matrix = csr_array((weights.copy(), columns[buckets], ends), (len(every), columns[-1] + 1))
    matrix.sum_duplicates()
    return matrix


def parts(matrix: csr_array) -> Parts:
    ends, columns = (each.astype(np.int32, copy=False) for each in (matrix.indptr, matrix.indices))
    return ends.view(np.uint32), columns.view(np.uint32), matrix.data


def as_rows(rows: Rows) -> Rows:
    """As the compiled loops take them."""
    return np.ascontiguousarray(rows, dtype=np.int64)


def pair_products(ours: csr_array, history: Rows, theirs: csr_array, candidates: Rows) -> Table:
    """Each user's rows of `ours` with their rows of `theirs`: (users, history, candidates)."""
    products = np.zeros((*history.shape, candidates.shape[1]), dtype=np.float32)
    most = int((ours.indptr[history + 1] - ours.indptr[history]).sum(1).max())
    slots, weights = np.zeros(ours.shape[1], np.uint32), np.zeros((most + 1, history.shape[1]), "f")
    _multiply(
        parts(ours), as_rows(history), parts(theirs), as_rows(candidates), slots, weights, products
    )
    return products


@compiled
def _multiply(
    ours: Parts,
    history: Rows,
    theirs: Parts,
    candidates: Rows,
    slots: NDArray[np.uint32],  # of each term in `weights`; 0 if the user's history lacks it
    weights: Table,  # (slots, history)
    products: Table,
) -> None:
    (ends, terms, values), (their_ends, their_terms, their_values) = ours, theirs
    for user in range(len(history)):
        taken = length = 0
        for age, row in enumerate(history[user]):
            for at in range(ends[row], ends[row + 1]):
                if not slots[terms[at]]:
                    taken += 1
                    slots[terms[at]] = taken
                    weights[taken] = 0
                weights[slots[terms[at]], age] += values[at]
                length = age + 1
        for place, row in enumerate(candidates[user]):
            for at in range(their_ends[row], their_ends[row + 1]):
                slot = slots[their_terms[at]]
                if slot:
                    for age in range(length):
                        products[user, age, place] += their_values[at] * weights[slot, age]
        for row in history[user]:
            for at in range(ends[row], ends[row + 1]):
                slots[terms[at]] = 0


def add_product(table: Table, left: csr_array, right: csr_array) -> None:
    _add_product(table, parts(left), parts(right))


@compiled
def _add_product(table: Table, left: Parts, right: Parts) -> None:
    (ends, rows, weights), (their_ends, columns, values) = left, right
    for line, sums in enumerate(table):
        for given in range(ends[line], ends[line + 1]):
            row, weight = rows[given], weights[given]
            for at in range(their_ends[row], their_ends[row + 1]):
                sums[columns[at]] += weight * values[at]
