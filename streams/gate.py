"""Whether a challenger may go live. Losses are of held-out rows, and are compared in pairs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from models.base import Floats
from store.registry import Comparison

_FEWEST, _NEWEST_ROWS, _NEWEST_SHARE = 5, 50, 0.25
_CONFIDENCE = 0.95  # one-sided
_KEPT_LEAD = 1 / 3

Rows = NDArray[np.intp]


class Rival(NamedTuple):
    name: str
    losses: Floats


class Champion(NamedTuple):
    rival: Rival
    mark: int  # of what it has learned
    lead: float


class Decision(NamedTuple):
    reason: str | None  # None if it passes
    comparisons: list[Comparison]


def lead(losses: Floats, trivial: Floats) -> float:
    """The share of the trivial guess's loss that is avoided, less its margin."""
    if len(losses) < 2 or not trivial.any():
        return 0.0
    gain = trivial - losses
    return max(0.0, float((gain.mean() - _margin(gain)) / trivial.mean()))


def first(challenger: Floats, rivals: list[Rival]) -> Decision:
    """With no good model to lose, a standard error over each rival will do."""
    made = [
        Comparison(name, "all", len(gain), float(gain.mean()), _standard_error(gain))
        for name, losses in rivals
        for gain in [losses - challenger]
    ]
    failed = next((each for each in made if not _wins(each)), None)
    return Decision(_refusal("is not clearly better than", failed) if failed else None, made)


def against(
    challenger: Floats, champion: Champion, trivial: Rival, marks: NDArray[np.int64]
) -> Decision:
    every = np.argsort(marks, kind="stable")
    new = every[marks[every] > champion.mark]
    new = new if len(new) >= _FEWEST else every
    newest = new[-max(_NEWEST_ROWS, int(_NEWEST_SHARE * len(new))) :]

    def compare(rival: Rival, on: str, rows: Rows, losses: Floats = challenger) -> Comparison:
        gain = (rival.losses - losses)[rows]
        return Comparison(rival.name, on, len(rows), float(gain.mean()), _margin(gain))

    made = overall, lately, last, sense_lately, sense_last = [
        compare(champion.rival, "all", every),
        compare(champion.rival, "new", new),
        compare(champion.rival, "newest", newest),
        compare(trivial, "new", new),
        compare(trivial, "newest", newest),
    ]
    # Junk that is followed by sound rows passes the test of the newest, but thins the lead.
    thin = sense_lately.gain < _KEPT_LEAD * champion.lead * trivial.losses[new].mean()
    reason = None
    if not _wins(overall) and not _wins(lately):
        reason = _refusal("is not clearly better than", lately)
    elif not _wins(sense_last):
        reason = _refusal("is not clearly better than", sense_last) + ": those may be junk"
    elif last.gain < -last.margin:
        reason = _refusal("is clearly worse than", last)
    elif thin and not _wins(compare(trivial, "new", new, champion.rival.losses)):
        words = f"has less than a third of the lead that {champion.rival.name} had over"
        reason = _refusal(words, sense_lately) + ": many of those may be junk"
    return Decision(reason, made)


def _wins(comparison: Comparison) -> bool:
    return comparison.gain > comparison.margin + 1e-7  # more than rounding


def _refusal(words: str, found: Comparison) -> str:
    rows = f"all {found.rows:,}" if found.on == "all" else f"the {found.rows:,} {found.on}"
    figures = f"gain {found.gain:+.4f} ± {found.margin:.4f}"
    return f"it {words} {found.rival} on {rows} held-out rows ({figures})"


def _standard_error(gain: Floats) -> float:
    return float(gain.std(ddof=1) / len(gain) ** 0.5)


def _margin(gain: Floats) -> float:
    return float(stdtrit(len(gain) - 1, _CONFIDENCE)) * _standard_error(gain)
