"""From a click's send to its new list on the result topic, under a steady load of every kind."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import cycle, islice

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from benchmarks.speed import events, lists
from benchmarks.speed.stage import AGRISTREAM, Row, Site, Stage, wait_for

_SECONDS = 15
_SILENCE_SECONDS = 30


def table(stage: Stage) -> Iterator[str]:
    """Each click is another user's, so none shares its list with the next."""
    yield "| Clicks/s | Beside | p50, ms | p99, ms |\n| --- | --- | --- | --- |"
    known = lists.histories(lists.folder(stage, "amazon-beauty"))
    if len(known) < 1_000 * _SECONDS:
        raise lists.NoData(f"it needs {1_000 * _SECONDS:,} users")
    users = cycle(known)
    site = lists.beauty(stage)
    events.with_crop_model(site)
    with site.running([AGRISTREAM, "worker"]) as worker:

        def idle() -> bool:
            (status,) = site.command("status", "--json")
            return not (status["lag"] or status["backlog"] or status["outbox"])

        loads = [(5, False), (5, False), (100, False), (300, False), (1_000, False), (100, True)]
        for turn, (rate, training) in enumerate(loads):
            wait_for(idle, worker)
            with ExitStack() as stack:
                if training:
                    stack.enter_context(site.running(["nice", AGRISTREAM, "train", "recommender"]))
                    time.sleep(10)
                delays = _delays(site, list(islice(users, rate * _SECONDS)), rate, turn)
            if turn:  # the first loads the models
                p50, p99 = 1000 * np.quantile(delays, [0.5, 0.99])
                beside = "a training" if training else ""
                yield f"| {rate:,} | {beside} | {p50:,.0f} | {p99:,.0f} |"


def _delays(site: Site, users: list[str], rate: int, turn: int) -> list[float]:
    """Open loop: a delay counts from when the click was due, however late it was sent."""
    broker, arrived = site.broker, dict[bytes, float]()
    questions, readings = events.asked(1_000)[100 * turn :], events.new_soils(len(users))
    topic = broker.topic("recommendations")
    consumer = KafkaConsumer(**broker.options, isolation_level="read_committed")
    consumer.assign(
        parts := [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
    )
    for part, offset in consumer.end_offsets(parts).items():
        consumer.seek(part, offset)

    def listen() -> None:
        heard = time.perf_counter()
        while len(arrived) < len(users) and time.perf_counter() < heard + _SILENCE_SECONDS:
            for records in consumer.poll(100).values():
                heard = time.perf_counter()
                for record in records:
                    arrived.setdefault(record.key, heard)

    with closing(consumer), closing(KafkaProducer(**broker.options, linger_ms=5)) as producer:

        def send(name: str, key: str, event: Row) -> None:
            producer.send(broker.topic(name), json.dumps(event).encode(), event[key].encode())

        (listener := threading.Thread(target=listen)).start()
        start = time.perf_counter() + 0.5
        for n, user in enumerate(users):
            time.sleep(max(0, start + n / rate - time.perf_counter()))
            now = datetime.now(UTC).isoformat()
            send("clicks", "user_id", {"user_id": user, "item_id": str(1 + turn), "timestamp": now})
            if n % 20 == 0:
                send("readings", "plot_id", {**readings[n], "timestamp": now})
            if n % 200 == 0:
                send("questions", "question_id", questions[n // 200])
        listener.join()
    return [arrived[user.encode()] - start - n / rate for n, user in enumerate(users)]
