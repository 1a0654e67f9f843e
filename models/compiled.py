"""Loops that arrays cannot express cheaply, compiled by Numba on first use."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numba


def compiled[**P, T](loop: Callable[P, T]) -> Callable[P, T]:
    """It runs without the GIL, and checks no index.

    Give it the same types in every call, and nothing from another file: the cache on disk knows
    only its own file's age. Sums may be reordered, but alike in every call.
    """
    jit: Any = partial(numba.jit, nogil=True, error_model="numpy", fastmath={"reassoc", "nsz"})
    try:
        return cast(Callable[P, T], jit(loop, cache=True))
    except RuntimeError:  # no folder can be written, so each process compiles its own
        return cast(Callable[P, T], jit(loop))
