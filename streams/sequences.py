"""Which of a user's clicks form their sequence."""

from collections.abc import Iterable, Iterator

from store.clicks import User, Visit

LENGTH = 50
REPEAT_WINDOW = 300_000_000  # microseconds


def without_repeats(visits: Iterable[Visit], recent: dict[str, int]) -> Iterator[Visit]:
    """Leave out a click that follows one on the same item within the window. Updates `recent`."""
    for item_id, when in visits:
        previous = recent.get(item_id)
        recent[item_id] = when
        if previous is None or when - previous > REPEAT_WINDOW:
            yield item_id, when


def can_append(user: User, visits: list[Visit]) -> bool:
    return not user.recent or visits[0][1] >= max(user.recent.values())


def append(user: User, visits: list[Visit]) -> None:
    """Add clicks, oldest first, that are no older than any the user has."""
    user.item_ids += [item_id for item_id, _ in without_repeats(visits, user.recent)]
    del user.item_ids[:-LENGTH]
    horizon = visits[-1][1] - REPEAT_WINDOW
    user.recent = {item_id: when for item_id, when in user.recent.items() if when >= horizon}


def suffice(latest: list[Visit]) -> bool:
    """Whether these last clicks settle the sequence, whatever came before them."""
    settled_after = latest[0][1] + REPEAT_WINDOW
    return sum(when > settled_after for _, when in without_repeats(latest, {})) >= LENGTH
