"""The installed worker, on real Kafka and PostgreSQL."""

import asyncio
import base64
import json
from contextlib import closing
from unittest.mock import AsyncMock

import pytest
from faust.types import TP
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

from streams.broker import Broker
from streams.driver import App
from streams.publisher import Publisher
from tests.harness import click, eventually, item, produce, question, troubles


def published(broker, name):
    return [(r.key.decode(), r.value and json.loads(r.value)) for r in broker.read([name])]


@pytest.fixture
def admin(broker):
    with closing(KafkaAdminClient(**broker.options)) as admin:
        yield admin


def test_an_empty_system_answers_every_kind_of_event_on_the_result_topics(command, broker, admin):
    tree = {"type": "reading", "reading_id": "r", "dbh_cm": 20}
    log = command.log([item("a"), item("b"), click("u", "a", 0), question("q", "稻"), tree, {}])
    assert "1 refused" in command("send", log).stderr
    assert command.status()["lag"] == 6
    worker = command.start("worker")
    command.wait_until_idle()
    assert dict(published(broker, "recommendations"))["u"]["items"][0]["item_id"] == "b"
    assert dict(published(broker, "matches"))["q"]["verdict"] == "new"
    assert dict(published(broker, "scores"))["r"]["notes"] == ["height: no model yet"]
    ((_, letter),) = published(broker, "dead-letters")
    assert letter["origin"] == {"file": "events.jsonl", "line": 6}

    command("send", command.log([click("u", "b", 1)]))
    command.wait_until_idle()
    versions = [body["version"] for _, body in published(broker, "recommendations")]
    assert len(versions) > 1
    assert versions == sorted(set(versions))
    command("send", command.log([{**click("u", "b", 1), "type": "forget"}]))
    command.wait_until_idle()
    assert published(broker, "recommendations")[-1] == ("u", None)

    def copied():
        return admin.list_group_offsets(broker.group)[broker.group].values()

    eventually(lambda: sum(each.offset for each in copied()) == 8)
    assert command.stop(worker, seconds=10) == 0
    assert troubles(worker) == []


def test_a_long_fetch_of_questions_is_committed_in_parts(command, broker, store):
    produce(broker, "questions", [question(f"q{n}", "稻瘟病") for n in range(450)])
    command.start("worker")
    command.wait_until_idle()
    parts = store.rows("SELECT count(*) FROM questions GROUP BY xmin::text")
    assert (sum(count for (count,) in parts), max(parts)[0] <= 200) == (450, True)


def test_a_backlog_is_applied_in_two_lanes_and_each_partition_in_order(command, broker, store):
    store.connection.execute(
        """CREATE TABLE spans (during tstzrange);
        CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(0.3);
            INSERT INTO spans VALUES (tstzrange(now(), clock_timestamp()));
            RETURN NULL; END $$;
        CREATE TRIGGER linger AFTER INSERT ON clicks EXECUTE FUNCTION linger()"""
    )
    # At one moment, so that only their arrival orders them.
    command("send", command.log([click(n % 1_000, n // 1_000, 0) for n in range(48_000)]))
    command.start("worker")
    command.wait_until_idle()
    assert store.sequences() == {str(n): list(map(str, range(48))) for n in range(1_000)}
    assert store.rows("SELECT FROM spans a, spans b WHERE a.during && b.during AND a <> b")


def test_a_partition_that_brings_nothing_loses_its_turn():
    healthy, leaderless = both = TP("clicks", 0), TP("clicks", 1)
    app = App(Broker("nowhere:1", "test."), "member", dict)
    app.handed, app.left, app.waiting = dict.fromkeys(both, 0), {leaderless: 9}, {"clicks": int}
    thread = app.consumer._thread
    thread._served, thread.consumer.flow_active = {"clicks": {healthy}}, True
    client = AsyncMock(assignment=set, **{"getmany.return_value": {}, "position.return_value": 0})
    assert thread._wanted({*both}) == [leaderless]
    assert asyncio.run(thread._fetch(client, {*both})) == {}
    assert healthy in thread._wanted({*both})


def test_a_result_too_large_for_kafka_does_not_hold_up_the_others(broker, store):
    insert = "INSERT INTO outbox (topic, key, body) VALUES ('matches', %s, %s::json)"
    for key, size in (("large", 2_000_000), ("small", 1)):
        store.connection.execute(insert, [key, json.dumps({"text": "x" * size})])
    with closing(Publisher(broker)) as publisher:
        assert publisher.publish(store.connection) == 2
    (_, large), (_, small) = published(broker, "matches")
    assert ("too large" in large["error"], small) == (True, {"version": 2, "text": "x"})


def test_other_producers_are_understood_and_their_bad_values_set_aside(command, broker, store):
    untyped = {"user_id": 1, "item_id": 2, "timestamp": "2026-01-01"}
    produce(broker, "clicks", [b"{not json", None, untyped])
    for second, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        produce(broker, "clicks", [click("u", codec, second)], compression_type=codec)
    produce(broker, "readings", [{"dbh_cm": 20}, {"dbh_cm": 20}])
    with closing(KafkaProducer(**broker.options, transactional_id=broker.prefix)) as producer:
        producer.init_transactions()
        for name, end in (("kept", "commit_transaction"), ("aborted", "abort_transaction")):
            producer.begin_transaction()
            producer.send(broker.topic("clicks"), json.dumps(click("u", name, 9)).encode(), b"u")
            producer.flush()
            getattr(producer, end)()
    command.start("worker")
    command.wait_until_idle()
    assert store.sequences() == {"1": ["2"], "u": ["gzip", "snappy", "lz4", "zstd", "kept"]}
    assert len(store.export("scores")) == 2
    bad, null = store.export("dead-letters")
    assert base64.b64decode(bad["payload_base64"]) == b"{not json"
    assert null["origin"] == {"topic": broker.topic("clicks"), "partition": 0, "offset": 1}

    # The recorded log names the same readings and dead letters, so replaying it adds nothing.
    names = ("clicks", "scores", "dead-letters")
    before = [store.export(name) for name in names]
    command("record", "log.jsonl")
    assert len((command.folder / "log.jsonl").read_text().splitlines()) == 10
    command("replay", "log.jsonl")
    assert [store.export(name) for name in names] == before


@pytest.mark.parametrize(
    ("fault", "cause"), [("pruned", "no longer holds"), ("remade", "made anew")]
)
def test_a_broken_log_stops_the_worker_until_it_is_rewound(command, broker, admin, fault, cause):
    topic = broker.topic("items")
    command("send", command.log([item("a")]))
    worker = command.start("worker")
    command.wait_until_idle()
    command.stop(worker)
    if fault == "remade":
        admin.delete_topics([topic])
        eventually(lambda: broker.missing_topics())
    command("send", command.log([item("b"), item("c")]))
    if fault == "pruned":
        admin.delete_records({TopicPartition(topic, 0): 2})
    message = command("worker", status=1).stderr
    assert cause in message
    assert f"agristream rewind {topic}" in message
    command("rewind", topic)
    command.start("worker")
    command.wait_until_idle()
    command("replay", command.log([click("u", "a", 0)]))
    (listed,) = command.rows("export", "recommendations")
    assert listed["items"][-1]["item_id"] == "c"
