"""Whether a challenger may go live. Losses are of held-out rows, and are compared in pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from models.base import Floats, standard_error
from models.gpu import Rows
from store.registry import Comparison

_FEWEST, _NEWEST_ROWS, _NEWEST_SHARE = 5, 50, 0.25
_CONFIDENCE = 0.95  # one-sided
_KEPT_LEAD = 1 / 3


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
    """With no good model to lose, a standard error over each rival will do, if rows are many."""
    margin = standard_error if len(challenger) >= _NEWEST_ROWS else _margin
    made = [
        Comparison(name, "all", len(gain), float(gain.mean()), margin(gain))
        for name, losses in rivals
        for gain in [losses - challenger]
    ]
    failed = next((each for each in made if not _wins(each)), None)
    return Decision(_refusal("is not clearly better than", failed) if failed else None, made)


def against(
    challenger: Floats,
    champion: Champion,
    trivial: Rival,
    marks: NDArray[np.int64],
    local: Callable[[Rows], Floats],
) -> Decision:
    """`local` gives the losses of a trivial guess that is made for just those rows."""
    every = np.argsort(marks, kind="stable")
    old, new = np.split(every, [np.count_nonzero(marks <= champion.mark)])
    new = new if len(new) >= _FEWEST else every
    newest = new[-max(_NEWEST_ROWS, int(_NEWEST_SHARE * len(new))) :]
    parts = {"all": every, "new": new, "newest": newest}

    def compare(name: str, on: str, theirs: Floats, ours: Floats = challenger) -> Comparison:
        gain = theirs - ours[parts[on]]
        return Comparison(name, on, len(gain), float(gain.mean()), _margin(gain))

    (holder, held), late = champion.rival, ("new", "newest")
    overall, lately, last = (compare(holder, on, held[rows]) for on, rows in parts.items())
    sense = [compare(trivial.name, on, trivial.losses[parts[on]]) for on in late]
    # A batch with a mix of its own teaches that mix even if its labels are shuffled.
    local_sense = [compare("a guess from those rows alone", on, local(parts[on])) for on in late]
    harmless = len(old) >= _FEWEST and challenger[old].mean() <= held[old].mean()
    senseless = [each for each in [sense[1], *([] if harmless else local_sense)] if not _wins(each)]
    # Junk among sound rows passes those tests, but thins the lead.
    thin = sense[0].gain < _KEPT_LEAD * champion.lead * trivial.losses[new].mean()

    reason = None
    if not _wins(overall) and not _wins(lately):
        reason = _refusal("is not clearly better than", lately)
    elif senseless:
        reason = _refusal("is not clearly better than", senseless[0]) + ": those may be junk"
    elif last.gain < -last.margin:
        reason = _refusal("is clearly worse than", last)
    elif thin and not _wins(compare(trivial.name, "new", trivial.losses[new], held)):
        words = f"has less than a third of the lead that {holder} had over"
        reason = _refusal(words, sense[0]) + ": those may be partly junk, or follow a new rule"
    return Decision(reason, [overall, lately, last, *sense, *local_sense])


def _wins(comparison: Comparison) -> bool:
    return comparison.gain > comparison.margin + 1e-7  # more than rounding


def _refusal(words: str, found: Comparison) -> str:
    rows = f"all {found.rows:,}" if found.on == "all" else f"the {found.rows:,} {found.on}"
    figures = f"gain {found.gain:+.4f} ± {found.margin:.4f}"
    return f"it {words} {found.rival} on {rows} held-out rows ({figures})"


def _margin(gain: Floats) -> float:
    return float(stdtrit(len(gain) - 1, _CONFIDENCE)) * standard_error(gain)
