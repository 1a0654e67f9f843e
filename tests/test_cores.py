import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from models.compiled import compiled
from models.cores import side_by_side, work_through


def test_parts_keep_their_order_and_to_one_core_and_may_have_parts():
    usual = torch.get_num_threads()
    found = side_by_side(lambda n: (side_by_side(abs, [-n]), torch.get_num_threads()), range(30))
    assert found == [([n], 1) for n in range(30)]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == usual


def test_a_small_job_does_not_wait_for_a_large_one():
    begun, served = threading.Event(), threading.Event()

    def slow(_):
        begun.set()
        return served.wait(0.02)

    with ThreadPoolExecutor(1) as other:
        large = other.submit(side_by_side, slow, range(2_000))
        begun.wait()
        side_by_side(lambda _: served.set(), [0])
        assert sum(large.result()) > 1_000


def test_after_a_failure_no_part_is_begun_or_still_running():
    begun, ended = [], []

    def work(n):
        begun.append(n)
        ended.append(time.sleep(0.01 * bool(n)))
        return 1 / n

    with pytest.raises(ZeroDivisionError):
        side_by_side(work, range(1_000))
    assert len(begun) == len(ended) < 500


def test_parts_that_run_out_of_memory_beside_others_are_done_alone_and_once():
    done, caller = [], threading.current_thread()

    def work(rows):
        if rows[0] >= 10 and (threading.current_thread() is not caller or len(rows) > 3):
            raise torch.OutOfMemoryError
        done.extend(rows)

    work_through(work, np.split(np.arange(30), 6))
    assert sorted(done) == list(range(30))


def test_a_loop_is_compiled_even_where_no_cache_can_be_kept():
    assert compiled(eval("lambda n: n + 1"))(1) == 2  # it has no file
