"""Sim-BiLSTM-CNN, after Liu Zhichao et al.'s similarity matching of rice questions.

Where the paper is silent or both variants depart from it:
- Vectors have unit length, so the distance that is trained and the cosine that is used agree.
- A logistic curve fitted on held-out pairs turns a score into a probability.
- The paper has two classes. Our `duplicate` also needs a probability at which held-out pairs were
  right 95% of the time, and must pass the `guards`.

The paper's variant decides by the cosine. The default variant only retrieves by it:
- Its encoder reads the lexicon's names for a question's terms, and learns to find a question's
  paraphrase among many others.
- The `aligner` decides, together with the paper's cosine and a `reader` where they help.
- It goes on from the `starter`, and written pairs make up the numbers where there are few.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.base import Artifact, Floats, Split, TrainedModel, errors_of_the_mean, hold_out
from models.gpu import Rows
from models.questions import guards, network, starter
from models.questions.aligner import network as aligner
from models.questions.aligner.features import Coder, Vocabulary
from models.questions.alphabet import Alphabet
from models.questions.calibration import Curve
from models.questions.lexicon import Lexicon, Meaning
from models.questions.written import Labelled
from models.training import Run, device_of
from models.word2vec import DIMENSIONS
from schemas.errors import TooLittleData
from schemas.events import Pair, Question
from schemas.lexicon import Entry
from schemas.results import Verdict

_ALIGNERS = 3
_HOPELESS = -7.0  # log odds from the first aligner, below which the others are not asked
_WORTH_READING = 0.02  # a probability from the aligners

Meanings = tuple[Meaning, Meaning] | Labelled


class Spec(msgspec.Struct):
    characters: list[str]
    vocabulary: Vocabulary | None  # None in the paper's variant
    harmless: list[str] = []
    curve: Curve = msgspec.field(default_factory=lambda: Curve([1.0]))
    twin: "Spec | None" = None  # of a paper variant, whose cosine is a further score
    reader: dict[str, Any] | None = None  # its transformer's configuration
    joint_curve: Curve | None = None  # over the aligners and the reader
    duplicate_from: float | None = None
    similar_from: float = 0.5


@dataclass(frozen=True)
class Data(Split[Labelled]):
    lexicon: Lexicon
    questions: list[str]


class Model(TrainedModel[Data, Spec]):
    """It embeds in double precision, so that no vector depends on the batch or the device."""

    spec_type = Spec
    loss_name = "Brier score"
    baseline_name = "starter"
    dimensions = network.OUTPUTS
    network: nn.ModuleDict

    def __init__(self, spec: Spec, device: torch.device) -> None:
        self.spec = spec
        self._alphabet, self._harmless = Alphabet(spec.characters), set(spec.harmless)
        self.coder = Coder(spec.vocabulary or Vocabulary())
        self.encoder = network.Network(self._alphabet.size, DIMENSIONS)
        count = _ALIGNERS if spec.vocabulary else 0
        self.aligners = [aligner.Network(*self.coder.sizes) for _ in range(count)]
        parts = {"encoder": self.encoder, "aligners": nn.ModuleList(self.aligners)}
        self.twin = spec.twin and Model(spec.twin, device)
        self.network = nn.ModuleDict(parts | ({"twin": self.twin.network} if self.twin else {}))
        self.network.to(device)

    @classmethod
    def split(
        cls, pairs: Iterable[Pair], questions: Iterable[Question], terms: Sequence[Entry] = ()
    ) -> Data:
        lexicon, pairs = Lexicon(terms), list(pairs)
        both = zip(labelled(pairs, lexicon), pairs, strict=True)
        # Pairs often share their first question, and then belong on one side.
        split = hold_out(both, lambda each: each[0].a.wording, "labelled pairs")
        train, held_out = ([read for read, _ in side] for side in (split.train, split.held_out))
        if any(len({pair.same for pair in side}) < 2 for side in (train, held_out)):
            raise TooLittleData("the training and held-out pairs each need both labels, 0 and 1")
        texts = [each.text for each in questions if not each.withdrawn]
        return Data(train, held_out, lexicon, texts, keys=[pair.key for _, pair in split.held_out])

    @classmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self:
        from models.questions import training

        return (training.paper if variant == "paper" else training.default)(cls, data, run)

    def tokens(self, meaning: Meaning) -> tuple[int, ...]:
        """What the encoder reads."""
        return self._alphabet.encode(meaning.gist() if self.aligners else meaning.wording)

    def embed(self, meanings: Sequence[Meaning]) -> NDArray[np.float32]:
        return self.encoder.embed([self.tokens(each) for each in meanings])

    def scores(self, pairs: Sequence[Meanings]) -> Floats:
        """A column for the most doubtful aligner's log odds, and one for the paper's cosine."""
        meanings = {each.wording: each for pair in pairs for each in (pair[0], pair[1])}
        if not self.aligners:
            vectors = dict(zip(meanings, self.embed(list(meanings.values())), strict=True))
            cosines = [vectors[pair[0].wording] @ vectors[pair[1].wording] for pair in pairs]
            return np.array(cosines, dtype=float)[:, None]
        rows = {wording: self.coder.rows(each) for wording, each in meanings.items()}
        coded = [(rows[pair[0].wording], rows[pair[1].wording]) for pair in pairs]
        odds = self.aligners[0].log_odds(coded).astype(float)
        hopeful = np.flatnonzero(odds > _HOPELESS)
        others = [each.log_odds([coded[n] for n in hopeful]) for each in self.aligners[1:]]
        odds[hopeful] = np.min([odds[hopeful], *others], axis=0)
        return np.column_stack([odds, self.twin.scores(pairs)]) if self.twin else odds[:, None]

    def read(self, pairs: Sequence[Meanings], scores: Floats) -> tuple[Rows, Floats]:
        """The pairs that are worth the reader's time, and their scores with its own beside them."""
        rows = np.flatnonzero(self.spec.curve(scores) > _WORTH_READING)
        texts = [(pairs[n][0].wording, pairs[n][1].wording) for n in rows.tolist()]
        reader: Any = self.network["reader"]
        return rows, np.column_stack([scores[rows], reader.log_odds(texts)])

    def probabilities(self, pairs: Sequence[Meanings]) -> Floats:
        unequal = [n for n, pair in enumerate(pairs) if pair[0].wording != pair[1].wording]
        found, pairs = np.ones(len(pairs)), [pairs[n] for n in unequal]
        chances = self.spec.curve(scores := self.scores(pairs))
        if self.spec.joint_curve:
            rows, both = self.read(pairs, scores)
            chances[rows] = self.spec.joint_curve(both)
        found[unequal] = chances.round(4).clip(max=0.9999)
        return found

    def may_merge(self, a: Meaning, b: Meaning) -> bool:
        if guards.is_vague(a) or guards.is_vague(b):
            return False
        read_whole = max(len(a.terms), len(b.terms)) <= aligner.MAX_TERMS
        return a.wording == b.wording or (read_whole and not guards.differ(a, b, self._harmless))

    def judge(self, pairs: Sequence[Meanings]) -> list[tuple[float, Verdict]]:
        sure, judged = self.spec.duplicate_from or 1.0, list[tuple[float, Verdict]]()
        for pair, chance in zip(pairs, self.probabilities(pairs).tolist(), strict=True):
            if chance >= sure and self.may_merge(pair[0], pair[1]):
                judged.append((chance, "duplicate"))
            else:
                judged.append((chance, "similar" if chance >= self.spec.similar_from else "new"))
        return judged

    def losses(self, data: Data) -> Floats:
        errors: Floats = self.probabilities(data.held_out) - [each.same for each in data.held_out]
        return errors**2

    @classmethod
    def baseline_losses(cls, data: Data) -> Floats:
        return starter_model(torch.device("cpu"))[1].losses(data)

    @classmethod
    def trivial_losses(cls, data: Data) -> Floats:
        share = np.mean([each.same for each in data.train])
        errors: Floats = share - np.array([each.same for each in data.held_out])
        return errors**2

    @classmethod
    def local_losses(cls, data: Data, rows: Rows) -> Floats:
        return errors_of_the_mean(np.array([data.held_out[row].same for row in rows], dtype=float))

    def save(self) -> Artifact:
        """In half precision."""
        weights = self.network.state_dict()
        halved = {name: each.half() for name, each in weights.items() if each.is_floating_point()}
        return self._artifact({name: each.cpu().contiguous() for name, each in halved.items()})

    def _restore(self, weights: dict[str, Tensor]) -> None:
        self.network.double()
        self.network["aligners"].float()  # which have their own way
        if self.spec.reader:
            from models.questions.reader import Reader  # transformers takes seconds to import

            own = {name.removeprefix("reader."): each for name, each in weights.items()}
            reader = Reader.shaped(self.spec.reader, own)
            self.network["reader"] = reader.to(device_of(self.encoder))
        super()._restore(weights)


def labelled(pairs: Iterable[Pair], lexicon: Lexicon) -> list[Labelled]:
    read = cache(lexicon.read)
    return [Labelled(read(each.text_a), read(each.text_b), each.label) for each in pairs]


@cache
def starter_model(device: torch.device) -> tuple[str, Model]:
    """Its version, and itself."""
    artifact = starter.artifact()
    return starter.version(artifact), Model.load(artifact, device)
