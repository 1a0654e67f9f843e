"""Sparse rows, and their products for just the pairs that are asked about."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Rows = NDArray[np.integer]
Table = NDArray[np.float32]

BUCKETS = 2**20  # terms are hashed, so that a new item needs no new vocabulary


def stack(bags: Iterable[Table]) -> csr_array:
    parts = list(bags)
    ends = np.cumsum([0, *(bag.shape[1] for bag in parts)]).astype(np.int32)
    buckets, weights = np.concatenate(parts, axis=1)
    matrix = csr_array((weights.copy(), buckets.astype(np.int32), ends), (len(parts), BUCKETS))
    matrix.sum_duplicates()
    return matrix


def pair_products(ours: csr_array, history: Rows, theirs: csr_array, candidates: Rows) -> Table:
    """Each user's rows of `ours` with their rows of `theirs`: (users, candidates, history).

    Every user gets columns of their own, so one sparse product does it for all of them.
    """
    users, length = history.shape
    viewed, offered = ours[history.ravel()], theirs[candidates.ravel()]
    used, columns = np.unique(viewed.indices, return_inverse=True)
    width = len(used) + 1  # column 0 takes what no history has
    column_of = np.zeros(ours.shape[1], dtype=np.int32)
    column_of[used] = np.arange(1, width)
    user, place = np.divmod(np.repeat(np.arange(history.size), np.diff(viewed.indptr)), length)
    # A row for each term of each user's history, and row 0 for all other terms.
    terms, rows = np.unique(user * width + columns + 1, return_inverse=True)
    weights = np.zeros((len(terms) + 1, length), dtype=np.float32)
    weights[rows + 1, place] = viewed.data
    row_of = np.zeros(users * width, dtype=np.int32)
    row_of[terms] = np.arange(1, len(weights))
    per_user = np.diff(offered.indptr[:: candidates.shape[1]])
    shifted = row_of[np.repeat(np.arange(users) * width, per_user) + column_of[offered.indices]]
    left = csr_array((offered.data, shifted, offered.indptr), (candidates.size, len(weights)))
    products: Table = left @ weights
    return products.reshape(*candidates.shape, length)
