"""Model-written rice questions, in families of look-alikes.

In a file, a line has the wordings of one meaning, between tabs, and an empty line ends a family.
"""

import random
from pathlib import Path
from typing import Literal, NamedTuple

from models.questions.lexicon import Lexicon, Meaning

Family = list[list[Meaning]]


class Labelled(NamedTuple):
    a: Meaning
    b: Meaning
    same: int


def families(part: Literal["train", "held_out"], lexicon: Lexicon) -> list[Family]:
    text = (Path(__file__).with_name("starter") / f"{part}.tsv").read_text("utf-8")
    return [
        [[lexicon.read(wording) for wording in line.split("\t")] for line in family.splitlines()]
        for family in text.strip().split("\n\n")
    ]


def draw_pairs(some: list[Family], rng: random.Random) -> list[Labelled]:
    """Each wording with another of its meaning, and with one or two of other meanings. Shuffled."""
    pairs = []
    for family in some:
        for wordings in family:
            others = [each for meaning in family if meaning is not wordings for each in meaning]
            for one in wordings if len(wordings) > 1 else ():
                pairs.append(Labelled(one, rng.choice([w for w in wordings if w is not one]), 1))
                pairs += [Labelled(one, each, 0) for each in rng.sample(others, rng.randint(1, 2))]
    rng.shuffle(pairs)
    return pairs
