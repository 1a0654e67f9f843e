"""Why an item is listed: the strongest tie to the history that can be checked."""

import numpy as np

from models.recommender.catalogue import Catalogue
from models.recommender.cooccurrence import NEXT, SOON_AFTER, TOGETHER
from models.recommender.sparse import Rows, Table, pair_products
from schemas.results import RecommendedItem

_ALIKE = 0.2  # cosine of the texts
_UNTIED = "predicted from recent clicks"


def explain(
    catalogue: Catalogue,
    recent: Rows,
    listed: Rows,
    scores: Table,
    counts: Table | None = None,
    untied: str = _UNTIED,
) -> list[list[RecommendedItem]]:
    """The lists of users whose `recent` clicks stand newest first. Row 0 pads both."""
    content, items = catalogue.content, catalogue.items
    text = pair_products(content.text, recent, content.text, listed)
    topic = content.same_topic(recent, listed)
    years = content.time(recent, listed) > 0.5
    counts = np.zeros((5, *text.shape), np.float32) if counts is None else counts
    after = counts[NEXT] + counts[SOON_AFTER]
    ties = {
        "viewed after": after,
        "same topic and years as": topic * years * (0.6 + text),
        "viewed by users who viewed": 0.4 * counts[TOGETHER] * (after == 0),
        "worded like": 1.2 * text * (text >= _ALIKE),
        "same topic as": topic * (0.3 + text),
    }
    strengths = np.stack([each.mT for each in ties.values()], 3)
    strengths = strengths * 0.85 ** np.arange(recent.shape[1])[:, None]
    strengths = strengths.reshape(*listed.shape, -1).round(4)
    ages, kinds = np.divmod(strengths.argmax(2), len(ties))
    related = np.take_along_axis(recent, ages, 1) * (strengths.max(2) > 0)
    again = (listed[:, :, None] == recent[:, None]).any(2)
    words = list(ties)

    def entry(row: int, score: float, other: int, kind: int, seen: bool) -> RecommendedItem:
        because = items[other].item_id if other and not seen else None
        reason = "viewed before" if seen else f"{words[kind]} {because}" if because else untied
        return RecommendedItem(items[row].item_id, round(score, 4), reason, because)

    tables = (table.tolist() for table in (listed, scores, related, kinds, again))
    return [
        [entry(*fields) for fields in zip(*user, strict=True) if fields[0]]
        for user in zip(*tables, strict=True)
    ]
