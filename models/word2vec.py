"""Token vectors from gensim, for words of the catalogue and characters of questions."""

from collections.abc import Sequence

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
