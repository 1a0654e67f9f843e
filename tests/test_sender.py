"""Sending in bulk, against a real broker."""

import random
from contextlib import closing

import pytest
from kafka import KafkaProducer

from schemas.errors import ServiceError
from streams.sender import Sender
from tests.harness import eventually


@pytest.mark.parametrize("role", [None, "outbox"])
def test_records_land_where_and_in_the_order_that_kafka_pythons_own_do(broker, role):
    broker.create_topics()
    rng = random.Random(0)
    keys = ["".join(rng.choices("ab稻/", k=rng.randrange(12))) for _ in range(3_000)]
    sent = [(key, b"%d" % n + b"." * rng.randrange(2_000)) for n, key in enumerate(keys)]
    with closing(Sender(broker, role=role)) as sender:
        ends = sender.deliver(("clicks", key, value) for key, value in sent)
    eventually(lambda: len([*broker.read(["clicks"])]) >= len(sent))  # a commit shows a bit later
    ours = [(each.partition, each.key, each.value) for each in broker.read(["clicks"])]
    assert sum(offset + 1 for offset in ends.values()) == len(ours) == len(sent)

    with closing(KafkaProducer(**broker.options)) as producer:
        receipts = [producer.send(broker.topic("clicks"), v, key.encode()) for key, v in sent]
        places = [each.get(30).partition for each in receipts]
    theirs = [(n, key.encode(), value) for n, (key, value) in zip(places, sent, strict=True)]
    assert ours == sorted(theirs, key=lambda record: record[0])


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_refused_record_fails_the_call_wherever_it_stands(broker, place):
    broker.create_topics()
    values = [b"x" * (2_000_000 if n == place else 10) for n in range(3)]
    with closing(Sender(broker, seconds=10)) as sender, pytest.raises(ServiceError):
        sender.send(("clicks", "one", value) for value in values)
