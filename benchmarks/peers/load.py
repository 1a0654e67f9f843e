"""A platform's side of the delay: `load.py PLAN.jsonl LINGER_MS`. It prints each click's delay.

It uses librdkafka, which leaves nearly all of the processor to what is measured.
"""

import json
import sys
import threading
import time
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.peers.site_settings import KAFKA, PREFIX

_SILENCE_SECONDS = 60

plan = list(map(json.loads, Path(sys.argv[1]).read_text().splitlines()))
due = {each["key"].encode(): each["due"] for each in plan if each["topic"] == "clicks"}
arrived: dict[bytes, float] = {}

consumer = Consumer({"bootstrap.servers": KAFKA, "group.id": "load", "enable.auto.commit": False})
topic = f"{PREFIX}recommendations"
parts = [TopicPartition(topic, n) for n in consumer.list_topics(topic).topics[topic].partitions]
for part in parts:
    part.offset = consumer.get_watermark_offsets(part)[1]
consumer.assign(parts)
options = {"linger.ms": int(sys.argv[2]), "partitioner": "murmur2", "socket.nagle.disable": True}
producer = Producer({"bootstrap.servers": KAFKA, "enable.idempotence": True, **options})
producer.list_topics()


def listen() -> None:
    while len(arrived) < len(due) and (record := consumer.poll(_SILENCE_SECONDS)):
        if record.key() in due:
            arrived.setdefault(record.key(), time.perf_counter())


(listener := threading.Thread(target=listen)).start()
start = time.perf_counter() + 1
for each in plan:
    if (wait := start + each["due"] - time.perf_counter()) > 0:
        time.sleep(wait)
    value = json.dumps({**each["event"], "timestamp": time.time()})
    producer.produce(PREFIX + each["topic"], value, each["key"])
producer.flush()
listener.join()
print(json.dumps({"delays": [arrived[key] - start - when for key, when in due.items()]}))
