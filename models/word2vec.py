"""Token vectors, for words of the catalogue and characters of questions."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from schemas.errors import MissingPackage

DIMENSIONS = 100
WINDOW = 5
_TOKENS_TO_READ = 10_000_000  # a small corpus needs more passes


def train_vectors(
    sentences: Sequence[Sequence[str]], *, skip_gram: bool, min_count: int, seed: int
) -> tuple[list[str], NDArray[np.float32]]:
    """The vocabulary and its (tokens, DIMENSIONS) vectors."""
    try:
        from gensim.models import Word2Vec  # slow to import, and only training needs it
    except ModuleNotFoundError:
        raise MissingPackage(
            "this paper variant needs gensim: run `sh infra/get_gensim.sh PYTHON` in a checkout, "
            "or evaluate with --no-paper"
        ) from None

    model = Word2Vec(
        sentences,
        vector_size=DIMENSIONS,
        window=WINDOW,
        sg=int(skip_gram),
        min_count=min_count,
        max_final_vocab=200_000,
        epochs=int(np.clip(_TOKENS_TO_READ / sum(map(len, sentences)), 3, 30)),
        workers=1,  # more would make the result depend on thread timing
        seed=seed,
    )
    return list(model.wv.index_to_key), model.wv.vectors


def counted_vectors(
    sentences: Sequence[Sequence[str]], seed: int
) -> tuple[list[str], NDArray[np.float32]]:
    """Nearly as good, with no gensim: the SVD of the neighbours' positive mutual information."""
    from scipy.sparse import coo_array
    from sklearn.utils.extmath import randomized_svd

    tokens, numbers = np.unique([*chain.from_iterable(sentences)], return_inverse=True)
    places = np.repeat(np.arange(len(sentences)), [len(each) for each in sentences])
    counts = coo_array(shape := (len(tokens), len(tokens)))
    for apart in range(1, WINDOW + 1):
        near = np.flatnonzero(places[apart:] == places[:-apart])
        weights = np.full(len(near), WINDOW + 1.0 - apart)
        counts += coo_array((weights, (numbers[near], numbers[near + apart])), shape)
    counts = (counts + counts.T).tocoo()
    smoothed = (totals := counts.sum(1)) ** 0.75
    expected = totals[counts.row] * smoothed[counts.col] / smoothed.sum()
    counts.data = np.log(counts.data / expected).clip(min=0)
    directions, sizes, _ = randomized_svd(counts.tocsr(), DIMENSIONS, random_state=seed)
    vectors = np.pad(directions * sizes**0.5, [(0, 0), (0, DIMENSIONS - len(sizes))])
    return tokens.tolist(), vectors.astype(np.float32)
