"""The question index at 100,000 and 1,000,000 questions: recall against exact search, and cost.

    python -m benchmarks.question_index [VECTORS.npy]

The questions are the starter's written ones, with other things named and a place or a variety
added, embedded by the starter. That takes minutes, so the vectors are kept in the file if given.
"""

import random
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Literal

import numpy as np
import torch

from indexer.index import Index, Vectors
from models.questions import written
from models.questions.lexicon import Lexicon, Meaning, Term
from models.questions.model import starter_model
from schemas.lexicon import THINGS

SIZES, QUERIES, K = (100_000, 1_000_000), 2_000, 10


def varied_questions(part: Literal["train", "held_out"], count: int) -> list[Meaning]:
    """No two have the same terms."""
    rng, things = random.Random(0), defaultdict[str, list[Term]](list)
    families = written.families(part, Lexicon())
    meanings = [each for family in families for wordings in family for each in wordings]
    for term in dict.fromkeys(term for each in meanings for term in each.terms):
        things[term.category].append(term)
    made: dict[str, Meaning] = {}
    while len(made) < count:
        terms = [
            rng.choice(things[term.category]) if term.category in THINGS else term
            for term in rng.choice(meanings).terms
        ]
        if rng.random() < 0.7:
            terms.insert(0, rng.choice(things[rng.choice(["place", "variety", "stage"])]))
        meaning = Meaning("问", tuple(terms), ())
        made[meaning.gist()] = meaning
    return list(made.values())


def _vectors(kept: Path | None) -> Vectors:
    if kept and kept.exists():
        return np.asarray(np.load(kept))
    questions = varied_questions("train", SIZES[-1]) + varied_questions("held_out", QUERIES)
    vectors = starter_model(torch.device("cpu"))[1].embed(questions).astype(np.float16)
    if kept:
        np.save(kept, vectors)
    return vectors


def _recall(index: Index, stored: Vectors, queries: Vectors) -> float:
    everything, hits = stored.astype(np.float32), 0
    for part in np.split(queries, 20):
        tenth = np.partition(part.astype(np.float32) @ everything.T, -K)[:, -K]
        for least, neighbours in zip(tenth, index.search(part, K), strict=True):
            hits += sum(each.similarity >= least - 1e-6 for each in neighbours)
    return hits / K / len(queries)


def _microseconds(index: Index, queries: Vectors, at_once: int) -> float:
    start = time.perf_counter()
    for part in np.split(queries, len(queries) // at_once):
        index.search(part, K)
    return (time.perf_counter() - start) / len(queries) * 1e6


def main() -> None:
    vectors = _vectors(Path(sys.argv[1]) if sys.argv[1:] else None)
    queries, indexes = vectors[-QUERIES:], {}
    for size in SIZES:
        start, index = time.perf_counter(), Index(vectors.shape[1])
        index.put(range(size), vectors[:size], range(size))
        index.search(queries[:1], K)
        seconds, indexes[size] = time.perf_counter() - start, index
        recall = _recall(index, vectors[:size], queries)
        print(f"{size:>9,} questions: built in {seconds:.1f} s, recall@{K} {recall:.4f}")
    for at_once in (1, QUERIES):
        rounds = [[_microseconds(indexes[n], queries, at_once) for n in SIZES] for _ in range(5)]
        small, large = map(median, zip(*rounds, strict=True))
        print(
            f"{at_once:>5} at once: {small:.0f} and {large:.0f} µs each, {large / small:.2f} times"
        )


if __name__ == "__main__":
    main()
