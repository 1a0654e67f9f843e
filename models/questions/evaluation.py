"""How well pairs of questions are told apart, beside TF-IDF and the paper's variant."""

import random
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import precision_recall_curve, precision_recall_fscore_support

from models.base import Floats
from models.questions import written
from models.questions.calibration import Curve
from models.questions.lexicon import Lexicon
from models.questions.model import Data, Model
from models.questions.written import Labelled
from models.training import Run

_WRITTEN_PAIRS = 10_000


class Scores(msgspec.Struct):
    precision: float
    recall: float
    f1: float


class Figures(msgspec.Struct):
    """At probability 0.5, but for the last two, which are of the verdict `duplicate`."""

    method: str
    pairs: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    macro: Scores
    weighted: Scores
    duplicate_precision: float | None = None
    duplicate_recall: float | None = None


PrecisionRecall = tuple[Floats, Floats]


def written_data(lexicon: Lexicon) -> Data:
    """For a platform with no labelled pairs of its own."""
    rng = random.Random(0)
    train = written.draw_pairs(written.families("train", lexicon), rng)[:_WRITTEN_PAIRS]
    return Data(train, written.draw_pairs(written.families("held_out", lexicon), rng), lexicon, [])


def evaluate(
    data: Data, test: list[Labelled], models: Mapping[str, Model], run: Run, paper: bool
) -> Iterator[tuple[Figures, PrecisionRecall]]:
    same = np.array([pair.same for pair in test])
    yield _figures("TF-IDF", _tf_idf(data.train, test), same)
    trained = {"paper": Model.train(data, "paper", run)} if paper else {}
    for method, model in {**trained, **models}.items():
        chances, verdicts = map(np.array, zip(*model.judge(test), strict=True))
        figures, curve = _figures(method, chances, same)
        merged = same[verdicts == "duplicate"]
        figures.duplicate_precision = float(merged.mean()) if len(merged) else None
        figures.duplicate_recall = float(merged.sum() / same.sum())
        yield figures, curve


def _tf_idf(train: list[Labelled], test: list[Labelled]) -> Floats:
    """The cosine over characters and character pairs, as a probability."""
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2))
    vectorizer.fit({each.wording: None for a, b, _ in train for each in (a, b)})

    def cosines(pairs: list[Labelled]) -> Floats:
        a = vectorizer.transform(pair.a.wording for pair in pairs)
        return np.asarray(a.multiply(vectorizer.transform(p.b.wording for p in pairs)).sum(1))

    return Curve.fit(cosines(train), np.array([pair.same for pair in train]))(cosines(test))


def _figures(method: str, chances: Floats, same: Floats) -> tuple[Figures, PrecisionRecall]:
    said = (chances >= 0.5).astype(int)
    own, macro, weighted = (
        Scores(*precision_recall_fscore_support(same, said, average=how, zero_division=0)[:3])
        for how in ("binary", "macro", "weighted")
    )
    accuracy = float((said == same).mean())
    figures = Figures(
        method, len(same), accuracy, own.precision, own.recall, own.f1, macro, weighted
    )
    return figures, precision_recall_curve(same, chances)[:2]
