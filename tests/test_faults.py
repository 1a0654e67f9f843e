"""Installed workers under faults, judged by the ledger. `make soak` has the long runs."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psutil
import pytest
from kafka import KafkaAdminClient

from schemas.topics import EVENT_TOPICS
from streams import lane, watchdog
from streams.broker import Broker
from streams.worker import Worker
from tests.harness import Command, click, eventually, item
from tests.ledger import Ledger
from tests.proxy import BATCH, Trap

OUTBOX_READ = {"request": b"FROM outbox ORDER BY version", "reply": b'"items":'}


def test_the_ledger_fails_when_events_are_not_deduplicated(command, ledger, store):
    store.connection.execute(
        """ALTER TABLE clicks DROP CONSTRAINT clicks_pkey;
           ALTER TABLE seen_events DROP CONSTRAINT seen_events_pkey"""
    )
    command.start("worker")
    first, edit = (item("edited", title=title, event_id=title) for title in ("first", "edit"))
    ledger.send([first, edit, *ledger.platform.events(1_000)])
    ledger.wait_until_done()
    ledger.send([first, *ledger.platform.events(1_000)])
    assert {"clicks", "items"} <= {*ledger.differences()}


def test_kill_9_before_a_commit_after_one_and_while_results_are_sent(command, ledger, proxy):
    def kill():
        command.stop(worker, signal.SIGKILL)

    for trap, committed in [
        (Trap(b"COMMIT", after=BATCH, action=kill), False),
        (Trap(b"COMMIT", after=BATCH, reply=b"COMMIT", action=kill), True),
    ]:
        ledger.send([e for e in ledger.platform.events(500) if e["type"] == "click"])
        sprung, worker = proxy.set(trap), command.start("worker")
        assert sprung.wait(40)
        assert bool(ledger.applied()) == committed
    ledger.send(2_000)
    sprung = proxy.set(Trap(b"DELETE FROM outbox WHERE version", action=kill))
    worker = command.start("worker")
    assert sprung.wait(40)
    assert ledger.value("SELECT count(*) FROM outbox")
    command.start("worker")
    assert ledger.differences() == []


def test_a_connection_cut_during_commit_or_an_outage_only_pauses(command, ledger, proxy):
    proxy.go_down()
    worker = command.start("worker")
    eventually(lambda: "Waiting: cannot reach PostgreSQL" in worker.output())
    proxy.come_up()
    with ledger.sending():
        for cut in ({}, {"reply": b"COMMIT"}, {"then": "half"}):
            assert proxy.set(Trap(b"COMMIT", after=BATCH, **cut)).wait(30)
        ledger.wait_for_progress()
        proxy.go_down()
        eventually(lambda: "clicks paused: cannot reach" in worker.output())
        assert not command.status()["ready"]
        proxy.come_up()
    assert ledger.differences(30) == []
    assert "clicks resumed" in worker.output()


def test_both_servers_killed_under_load_are_started_again(alone, new_database):
    up = alone.start("up")
    eventually(lambda: "The worker has started" in up.output(), 120)
    with closing(Ledger(alone.broker(), alone.url(), new_database)) as ledger:
        with ledger.sending():
            ledger.wait_for_progress()
            psutil.Process(int((alone.home / "kafka/pid").read_text())).kill()
            assert not alone.status()["ready"]
            eventually(lambda: alone.status()["ready"], 120)
            sent = len(ledger.events)
            eventually(lambda: ledger.applied() > sent, 30)
            psutil.Process(int((alone.home / "postgres/pid").read_text())).kill()
            eventually(lambda: "clicks resumed" in up.output())
        assert ledger.differences() == []


def members(broker):
    return len(set(broker.owners().values()))


def test_workers_come_and_go_while_a_replay_and_an_unkeyed_producer_write(command, ledger):
    first = command.start("worker")
    history = ledger.platform.events(12_000)
    replayed = [e for e in history if e["type"] in ("click", "forget") and "bad" not in e]
    ledger.send([e for e in history if e["type"] not in ("click", "forget")] + replayed[::3])
    with ledger.sending(keyed=False):
        ledger.wait_for_progress()
        others = [command.start("worker") for _ in range(2)]
        eventually(lambda: members(ledger.broker) == 3)
        command("replay", command.log(replayed))
        for leaving in (first, others[0]):
            ledger.wait_for_progress()
            assert command.stop(leaving, seconds=10) == 0
        ledger.wait_for_progress()
    ledger.events += replayed
    assert ledger.differences() == []


def test_a_worker_with_no_partition_stands_by(tmp_path, servers, url, new_database):
    broker = Broker(servers.broker.servers, f"{tmp_path.name}.")
    settings = {"DATABASE_URL": url, "KAFKA": broker.servers, "TOPIC_PREFIX": broker.prefix}
    with closing(KafkaAdminClient(**broker.options)) as admin:
        admin.create_topics({broker.topic(name): {"num_partitions": 1} for name in EVENT_TOPICS})
        broker.create_topics()
        with (
            Command(tmp_path, **settings) as command,
            closing(Ledger(broker, url, new_database)) as ledger,
        ):
            workers = [command.start("worker") for _ in range(5)]

            def group():
                return admin.describe_groups([broker.group])[broker.group]["members"]

            with ledger.sending():
                eventually(lambda: "started" in workers[0].output() and members(broker) == 4)
                eventually(lambda: len(group()) == 5)
                ledger.wait_for_progress()
                assert [command.stop(each, seconds=10) for each in workers[:3]] == [0] * 3
            assert ledger.differences() == []


@pytest.mark.parametrize(
    "moment", [{"request": b"COMMIT", "after": BATCH}, OUTBOX_READ], ids=["batch", "outbox"]
)
def test_a_frozen_worker_is_replaced_and_does_no_harm_when_it_wakes(command, ledger, proxy, moment):
    frozen = command.start("worker")
    ledger.send(500)
    ledger.wait_until_done()
    # With "half" the COMMIT is withheld, as if the worker had frozen just before sending it.
    then = "pass" if moment is OUTBOX_READ else "half"
    action = partial(frozen.send_signal, signal.SIGSTOP)
    with ledger.sending():
        assert proxy.set(Trap(**moment, action=action, then=then)).wait(30)
        other = command.start("worker")
    ledger.send(2_000)
    ledger.wait_until_done(40)
    assert "frozen or cut off" in other.output()
    frozen.send_signal(signal.SIGCONT)
    eventually(lambda: "publishing resumed" in frozen.output() and members(ledger.broker) == 2)
    assert ledger.differences() == []
    assert command.stop(other) == 0
    ledger.send(1_000)
    assert ledger.differences() == []


@pytest.mark.parametrize("stall", ["paused", "blocked"])
def test_a_stalled_consumer_is_restarted(ledger, monkeypatch, caplog, stall):
    monkeypatch.setattr(watchdog, "LOOK_SECONDS", 0.5)
    with Worker(ledger.broker, ledger.url, "cpu") as worker, ThreadPoolExecutor() as pool:
        ledger.send(300)
        ledger.wait_until_done()
        # Twice this must outlast the rebalance, of about 11 s, or the worker gives up.
        monkeypatch.setattr(watchdog, "STALL_SECONDS", 2 if stall == "paused" else 9)
        app = worker._consumer._app
        if stall == "paused":  # as after a rebalance that never ends
            app.loop.call_soon_threadsafe(app.consumer.stop_flow)
        else:  # it goes on telling Kafka that it lives, from another thread
            recovered = pool.submit(eventually, lambda: ledger.applied() == 600)
            app.loop.call_soon_threadsafe(recovered.result)
        time.sleep(1)
        ledger.send(300)
        assert ledger.differences() == []
    assert "restarting the consumer" in caplog.text


def test_a_batch_that_waits_for_a_lock_is_reported_and_not_restarted(
    ledger, store, monkeypatch, caplog
):
    with Worker(ledger.broker, ledger.url, "cpu"):
        ledger.send(100)
        ledger.wait_until_done()
        monkeypatch.setattr(watchdog, "LOOK_SECONDS", 0.2)
        monkeypatch.setattr(watchdog, "STALL_SECONDS", 1)
        monkeypatch.setattr(lane, "SLOW_SECONDS", 3)
        with store.connection.transaction():
            store.connection.execute("LOCK users IN SHARE MODE")
            ledger.send([click("u", "x", 0)])
            eventually(lambda: "clicks has spent 3 s on one batch" in caplog.text)
        assert ledger.differences() == []
    assert "restarting" not in caplog.text


def test_sigterm_finishes_the_batch_or_gives_it_up_in_time(command, ledger, store):
    waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'users'::regclass AND NOT granted"
    for release in (True, False):
        ledger.send([click("u", "x", 1_000 * release)])
        with store.connection.transaction():
            store.connection.execute("LOCK users IN SHARE MODE")
            worker = command.start("worker")
            eventually(lambda: ledger.value(waiting))
            worker.terminate()
            deadline = time.monotonic() + 10
            if release:
                time.sleep(1.5)
            else:
                worker.wait(10)
        assert worker.wait(deadline - time.monotonic()) == 0
        assert ledger.applied() == 1
    command.start("worker")
    assert ledger.differences() == []
