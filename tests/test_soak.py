"""The long runs, for `make soak`. Each prints what it measured."""

import random
import signal
import time
from contextlib import closing

import psutil
import pytest

from tests.harness import click, eventually
from tests.ledger import Ledger

pytestmark = pytest.mark.soak


def test_a_hundred_random_kills(command, broker, url, new_database):
    rng, at_work = random.Random(0), 0
    busy = "SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
    with closing(Ledger(broker, url, new_database, users=5_000)) as ledger:
        workers = [command.start("worker") for _ in range(3)]
        with ledger.sending(60, most=10_000):
            ledger.wait_for_progress()
            for _ in range(50):
                # A dead worker holds up the group for a while, and a kill then would hit nothing.
                eventually(lambda: len(set(broker.owners().values())) == 3)
                ledger.wait_for_progress()
                for victim in rng.sample(range(3), 2):
                    time.sleep(rng.uniform(0, 0.6))
                    at_work += bool(ledger.value(busy))
                    command.stop(workers[victim], signal.SIGKILL)
                    workers[victim] = command.start("worker")
                time.sleep(2)
        assert ledger.differences(120) == []
    print(f"{len(ledger.events):,} events; {at_work} of 100 kills came during an open transaction")


@pytest.mark.parametrize("server", ["postgres", "kafka"])
def test_a_server_that_is_down_for_three_minutes(alone, new_database, server):
    services = alone.start("services")
    eventually(lambda: alone.status()["ready"], 120)
    worker = psutil.Process(alone.start("worker").pid)
    with closing(Ledger(alone.broker(), alone.url(), new_database)) as ledger:
        ledger.send(5_000)
        ledger.wait_until_done()
        ledger.send(20_000)
        services.send_signal(signal.SIGSTOP)  # or it would start the server again at once
        psutil.Process(int((alone.home / server / "pid").read_text())).kill()
        time.sleep(30)
        held = worker.num_threads() + worker.num_fds()
        time.sleep(150)
        assert not alone.status()["ready"]
        assert worker.num_threads() + worker.num_fds() < held + 15
        services.send_signal(signal.SIGCONT)
        eventually(lambda: alone.status()["ready"], 120)
        back = time.monotonic()
        ledger.send(1_000)
        ledger.wait_until_done(30)
        print(f"all caught up {time.monotonic() - back:.1f} s after {server} was back")
        assert ledger.differences() == []


def test_memory_over_a_million_clicks(command, ledger):
    worker = psutil.Process(command.start("worker").pid)
    rng, sizes = random.Random(0), []
    for start in range(0, 1_300_000, 100_000):
        clicks = (
            click(f"u{rng.randrange(n // 20 + 1)}", f"i{rng.randrange(5_000)}", n, event_id=n)
            for n in range(start, start + 100_000)
        )
        command("send", command.log(clicks))
        ledger.wait_until_done(300)
        sizes.append(worker.memory_info().rss / 2**20)
    warm, *later = sizes[2:]
    print(f"{warm:.0f} MiB after 300,000 clicks; at most {max(later):.0f} over the next million")
    assert ledger.value("SELECT count(*) FROM clicks") == 1_300_000
    assert max(later) < 1.1 * warm
