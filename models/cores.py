"""Many small batches on all of a processor's cores."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import compress

import torch

from models.gpu import Rows, within_memory

_MOST = 8  # more would only wait for the GIL
_NAME = "one-core"
_making = threading.Lock()


@cache
def _pool() -> tuple[ThreadPoolExecutor, int]:
    usual = torch.get_num_threads()
    everyone = threading.Barrier(min(usual, _MOST))

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would undo the next line
        torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(everyone.parties, _NAME)
    list(pool.map(keep_to_one_core, range(everyone.parties)))
    torch.set_num_threads(usual)  # for threads yet to start
    return pool, everyone.parties


def side_by_side[A, T](work: Callable[[A], T], parts: Iterable[A]) -> list[T]:
    """Each part on one core. PyTorch would share out each operation, which pays only for large
    ones, and stalls while another process has a core.
    """
    if threading.current_thread().name.startswith(_NAME):
        return list(map(work, parts))
    with _making:
        pool, cores = _pool()
    started, running = list[Future[T]](), set[Future[T]]()
    try:
        for part in parts:
            if len(running) == cores:  # so that another caller's part waits for one, not for all
                done, running = wait(running, return_when=FIRST_COMPLETED)
                if any(each.exception() for each in done):
                    break
            started.append(pool.submit(work, part))
            running.add(started[-1])
    finally:
        wait(running)
    return [each.result() for each in started]


def work_through(work: Callable[[Rows], None], parts: Sequence[Rows]) -> None:
    """In any order. Parts that find no room on the GPU beside others are then done alone."""

    def crowded_out(rows: Rows) -> bool:
        try:
            work(rows)
        except torch.OutOfMemoryError:
            return True
        return False

    within_memory(work, compress(parts, side_by_side(crowded_out, parts)))
