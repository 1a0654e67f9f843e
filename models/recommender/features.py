"""An item's title, abstract and categories as terms."""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import pairwise

from models.segmenter import segmenter
from schemas.events import Item

_RUNS = re.compile(r"([\u3400-\u9fff]+)|([^\W_\u3400-\u9fff]+)")  # Chinese, or any other word

# Function words only: general lists also drop words such as "fire", "area" and "high".
STOP_WORDS = frozenset(
    """
    a about after all also an and any are as at be been before being between both but by can could
    did do does during each for from had has have he her his how i if in into is it its may more
    most no not of on one only or other our out over s she should so some such t than that the their
    them then there these they this those through to up us was we were what when where which while
    who will with within would you your
    的 了 和 与 及 以及 或 或者 是 在 为 对 于 对于 由 以 从 到 至 将 把 被 并 并且 而 而且 但 但是
    也 都 还 就 又 等 之 其 其中 该 此 本 这 那 这个 这些 那些 一个 一种 各 每 中 上 下 有 可 可以
    所 着 过 地 得 我 我们 它 它们 通过 根据 基于 进行 用于 包括 包含 主要
    """.split()  # noqa: SIM905
)


_segmenter = cache(segmenter)


def words(text: str) -> list[str]:
    return [
        word
        for chinese, other in _RUNS.findall(unicodedata.normalize("NFKC", text).casefold())
        for word in (_segmenter().cut(chinese) if chinese else [other])
        if word not in STOP_WORDS
    ]


def phrases(title: list[str]) -> list[str]:
    """How a title opens, which tends to name a maker, a mission or a series, and its word pairs."""
    openings = [f"^{' '.join(title[:count])}" for count in range(1, min(3, len(title)) + 1)]
    return openings + [" ".join(pair) for pair in pairwise(title)]


def classes(item: Item) -> dict[str, float]:
    """Each class that the item lies in. A path's levels have equal shares, as have the paths."""
    shares: dict[str, float] = defaultdict(float)
    for path in item.categories:
        levels = path.casefold().split(">")
        for depth in range(1, len(levels) + 1):
            shares[">".join(levels[:depth])] += 1 / len(levels) / len(item.categories)
    return shares
