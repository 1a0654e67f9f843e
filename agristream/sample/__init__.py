"""A SYNTHETIC platform for the demo and the tests, made by a seeded generator.

No person, field or dataset here is real. The texts are model-written, the pairs are labelled by
construction, and no agronomist has checked the answers. No figure measured on it says anything
about quality on real data.
"""

import random
from typing import Any

from agristream.sample import catalogue, fields, questions

PREFIX = "sample-"  # of every id


def events(seed: int = 0) -> list[dict[str, Any]]:
    """The platform's history, as the lines of an event log."""
    rng = random.Random(seed)
    items = catalogue.items(rng)
    return [
        *items,
        *catalogue.clicks(rng, items, users=500),
        *questions.answered(),
        *questions.pairs(rng, 2_000, local=True),
        *fields.soils(rng, 1_500),
        *fields.trees(rng, 600),
    ]
