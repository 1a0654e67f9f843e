"""How a question model comes about: the starter, a default variant from it, or the paper's."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import msgspec
import numpy as np
import torch

from models.base import Floats, beats
from models.questions import guards, network, written
from models.questions.aligner import network as aligner
from models.questions.aligner.features import Variations, Vocabulary
from models.questions.alphabet import FIRST_KNOWN
from models.questions.calibration import Curve, safe_threshold, similar_threshold
from models.questions.features import normalise
from models.questions.lexicon import Lexicon, Meaning
from models.questions.model import Data, Model, Spec, starter_model
from models.questions.written import Labelled
from models.training import Run
from models.word2vec import DIMENSIONS, counted_vectors, train_vectors

_TRAINING_PAIRS, _CALIBRATION_PAIRS = 5_000, 1_000  # written pairs make up these numbers
_MIN_FOR_MORE = 2_000  # training pairs, for the networks that do not go on from the starter
_MAX_PER_EPOCH = 40_000
_CROWD, _MAYBE_THE_SAME = 200, 0.8  # questions, and a cosine
# The precision of all duplicates together, and the least probability of each. Written pairs must
# reach more, because they only stand in for the platform's own.
_ON_OWN_PAIRS, _ON_WRITTEN_PAIRS = (0.95, 0.9), (0.98, 0.96)

log = logging.getLogger(__name__)


def from_written_questions(run: Run) -> Model:
    """The starter."""
    lexicon, rng = Lexicon(), random.Random(run.seed)
    families = written.families("train", lexicon)
    meanings = [each for family in families for wordings in family for each in wordings]
    counts = Counter("".join(each.gist() for each in meanings))
    spec = Spec(
        [character for character, count in counts.items() if count >= 3],
        Vocabulary().extended(meanings),
        guards.harmless_words(written.draw_pairs(families, rng)),
    )
    run.start()
    model = Model(spec, run.device)
    _learn(model, lambda: written.draw_pairs(families, rng), (6, 3e-3), (10, 4e-3), run)
    held_out = _written_held_out(lexicon, rng)
    return _set_thresholds(_with_curve(model, held_out, run), [], held_out)


def default[M: Model](kind: type[M], data: Data, run: Run) -> M:
    rng, pairs, stand_ins = random.Random(run.seed), data.train, list[Labelled]()
    if (short := _TRAINING_PAIRS - len(pairs)) > 0:
        pairs = pairs + written.draw_pairs(written.families("train", data.lexicon), rng)[:short]
    if (short := _CALIBRATION_PAIRS - len(data.held_out)) > 0:
        stand_ins = _written_held_out(data.lexicon, rng)
    held_out = data.held_out + stand_ins[:short]
    model = _grown(kind, pairs, run)
    count = min(len(pairs), _MAX_PER_EPOCH)
    _learn(model, lambda: rng.sample(pairs, count), (2, 5e-4), (6, 2e-3), run)
    model = _with_curve(model, held_out, run)
    if len(data.train) >= _MIN_FOR_MORE:
        model = _with_twin(model, data, held_out, run)
        model = _with_reader(model, data, held_out, run) if run.pretrained else model
    return _set_thresholds(model, data.held_out, stand_ins)


def paper[M: Model](kind: type[M], data: Data, run: Run, cbow: bool = True) -> M:
    paired = [each.wording for each in _meanings(data.train)]
    corpus = [list(text) for text in dict.fromkeys([*paired, *map(normalise, data.questions)])]
    if cbow:
        characters, vectors = train_vectors(corpus, skip_gram=False, min_count=1, seed=run.seed)
    else:
        characters, vectors = counted_vectors(corpus, run.seed)
    rng = run.start()
    model = kind(Spec(characters, None, guards.harmless_words(data.train)), run.device)
    # At one length, a rare character such as a pest's name weighs as much as a common one.
    centred = torch.from_numpy(vectors - vectors.mean(0))
    scaled = torch.nn.functional.normalize(centred) * DIMENSIONS**0.5
    model.encoder.characters.weight.data[FIRST_KNOWN:] = scaled.to(run.device)
    training, held_out = (
        [(model.tokens(a), model.tokens(b), same) for a, b, same in side]
        for side in (data.train, data.held_out)
    )
    network.train(model.encoder, training, held_out, rng, run)
    return _set_thresholds(_with_curve(model, data.held_out, run), data.held_out, [])


def _written_held_out(lexicon: Lexicon, rng: random.Random) -> list[Labelled]:
    families = written.families("held_out", lexicon)
    return list(dict.fromkeys(p for _ in range(2) for p in written.draw_pairs(families, rng)))


def _meanings(pairs: Sequence[Labelled]) -> list[Meaning]:
    return list(dict.fromkeys(each for a, b, _ in pairs for each in (a, b)))


def _grown[M: Model](kind: type[M], pairs: list[Labelled], run: Run) -> M:
    """The starter, with room for the terms of these pairs."""
    start = starter_model(run.device)[1]
    vocabulary = (start.spec.vocabulary or Vocabulary()).extended(_meanings(pairs))
    harmless = sorted({*start.spec.harmless, *guards.harmless_words(pairs)})
    run.start()
    model = kind(Spec(start.spec.characters, vocabulary, harmless), run.device)
    weights = model.network.state_dict()
    for name, learned in start.network.state_dict().items():
        weights[name][: len(learned)] = learned
    return model


def _learn(
    model: Model,
    draw: Callable[[], list[Labelled]],
    encoding: tuple[int, float],
    aligning: tuple[int, float],
    run: Run,
) -> None:
    """`draw` gives an epoch's pairs. The encoder and the aligners each have epochs and a rate."""
    rng, tokens, rows = run.start(), cache(model.tokens), cache(model.coder.rows)
    network.train_to_retrieve(
        model.encoder,
        lambda: [(tokens(a), tokens(b)) for a, b, same in draw() if same],
        *encoding,
        rng,
        run,
    )
    some = _meanings(draw())
    variations = Variations(map(rows, some), run.seed)
    vectors = dict(zip(some, model.embed(some), strict=True))

    def examples() -> list[aligner.Example]:
        pairs = draw()
        drawn = [(rows(a), rows(b), same) for a, b, same in pairs + _strangers(pairs, vectors)]
        return drawn + variations.of(drawn)

    for each in model.aligners:
        aligner.train(each, examples, *aligning, rng, run)


def _strangers(pairs: list[Labelled], vectors: dict[Meaning, Floats]) -> list[Labelled]:
    """Most candidates in a stream are merely about the same subject, and few labelled pairs are.

    These are each other's nearest in a small random crowd, and so hardly ever the same question.
    """
    known, made = [a for a, _, same in pairs if same and a in vectors], []
    for start in range(0, len(known) - _CROWD, _CROWD):
        crowd = known[start : start + _CROWD]
        stacked = np.stack([vectors[each] for each in crowd])
        cosines = stacked[: _CROWD // 2] @ stacked.T
        nearest = np.where(cosines < _MAYBE_THE_SAME, cosines, -1).argmax(1)
        made += [Labelled(crowd[row], crowd[other], 0) for row, other in enumerate(nearest)]
    return made


def _as_served[M: Model](model: M, run: Run) -> M:
    return model.load(model.save(), run.device)


def _with_curve[M: Model](model: M, held_out: list[Labelled], run: Run) -> M:
    model = _as_served(model, run)
    model.spec.curve = Curve.fit(model.scores(held_out), np.array([p.same for p in held_out]))
    return model


def _with_twin[M: Model](model: M, data: Data, held_out: list[Labelled], run: Run) -> M:
    """Where labels are loose and the lexicon is of little use, the paper's cosine adds much."""
    some = replace(data, train=data.train[:_MAX_PER_EPOCH])
    twin = paper(type(model), some, run, cbow=find_spec("gensim") is not None)
    joint = type(model)(msgspec.structs.replace(model.spec, twin=twin.spec), run.device)
    twin_weights = twin.network.state_dict(prefix="twin.")
    joint.network.load_state_dict(model.network.state_dict() | twin_weights)
    joint = _with_curve(joint, held_out, run)
    return joint if beats(joint.losses(data), model.losses(data)) else model


def _with_reader[M: Model](model: M, data: Data, held_out: list[Labelled], run: Run) -> M:
    """It makes a match many times slower, so it is kept only if it clearly helps."""
    from models.questions.reader import Reader  # transformers takes seconds to import

    rng = run.start()
    reader = Reader.pretrained(run.pretrained or "", [m.wording for m in _meanings(data.train)])
    if reader is None:
        return model
    texts = [(a.wording, b.wording) for a, b, _ in data.train]
    reader.to(run.device).learn(texts, [pair.same for pair in data.train], rng, run)
    joint = _as_served(model, run)
    joint.network["reader"], joint.spec.reader = reader, reader.config()
    joint = _as_served(joint, run)
    rows, both = joint.read(held_out, joint.scores(held_out))
    if len(set(same := np.array([held_out[row].same for row in rows]))) == 2:
        joint.spec.joint_curve = Curve.fit(both, same)
        if beats(joint.losses(data), model.losses(data)):
            return joint
    log.warning("the second stage did not clearly help on held-out pairs, and is left out")
    return model


def _set_thresholds[M: Model](model: M, own: list[Labelled], stand_ins: list[Labelled]) -> M:
    """Written pairs stand in only where the own ones are too few to vouch for any threshold."""
    pairs = own + stand_ins
    same, chances = np.array([pair.same for pair in pairs]), model.probabilities(pairs)
    model.spec.similar_from = similar_threshold(chances, same)
    # Equal wordings need no model, so they do not vouch for it.
    open_ = np.array([model.may_merge(a, b) for a, b, _ in pairs]) & (chances < 1)
    ours = open_ & (np.arange(len(pairs)) < len(own))
    safe = safe_threshold(chances[ours], same[ours], *_ON_OWN_PAIRS)
    if safe is None and stand_ins:
        precision, least = _ON_WRITTEN_PAIRS
        above_own_mistakes = chances[ours & (same == 0)].max(initial=0) + 1e-4
        safe = safe_threshold(
            chances[open_], same[open_], precision, max(least, above_own_mistakes)
        )
    model.spec.duplicate_from = safe
    return model
