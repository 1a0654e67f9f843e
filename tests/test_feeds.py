"""A platform's own topics and field names."""

import base64
import json
import re
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from agristream import sample
from agristream.settings import Settings, read_settings
from schemas.decoding import Decoder, as_line, refuse
from schemas.errors import AgristreamError, ServiceError
from schemas.events import KINDS
from schemas.results import DeadLetter, Origin
from schemas.salvage import look_for_users, owners
from store.database import connect
from store.schema import migrate
from streams import eventlog, mending
from streams.broker import Broker
from streams.pipeline import Fetch
from tests.harness import EPOCH, Store, click, entries, eventually, item, troubles

PORTAL = """
[feeds."portal.events"]
type = "event.name"
skip = ["ping"]

[feeds."portal.events".click]
types = ["view", "download", 7]
user_id = "actor.id"
item_id = "objects.0.id"
timestamp = "at"

[feeds."portal.events".forget]
types = ["user.deleted"]
user_id = "actor.id"
timestamp = "at"

[feeds."portal.events".item]
types = ["dataset"]
item_id = "id"
title = ["dc.title"]
categories = "theme"

[feeds."portal.events".reading]
types = ["soil"]
ph = "lab.pH"
"attributes.depth" = "lab.depth"
event_id = ""
"""
_TABLES = ("items", "readings")
ORIGIN = Origin("portal.events", 0, 0)
ours = Decoder(list(KINDS.values()), None)


def theirs(name, **fields):
    return {"event": {"name": name}, **fields}


def view(user, key, second, name="view"):
    return theirs(name, actor={"id": user}, objects=[{"id": key}], at=EPOCH + second)


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def read(feed, value, time=None):
    entry = feed(encoded(value), ORIGIN, time)
    return entry and entry.event


def feed_of(**declared):
    return Settings(feeds={"t": declared}).mapping.feeds["t"]


@pytest.fixture(scope="module")
def mapping(tmp_path_factory):
    (path := tmp_path_factory.mktemp("mapping") / "mapping.toml").write_text(PORTAL)
    return Settings(mapping_file=path).mapping


@pytest.fixture(scope="module")
def portal(mapping):
    return mapping.feeds["portal.events"]


@pytest.mark.parametrize(
    ("value", "meant"),
    [
        (view(5, "a", 0), click("5", "a", 0)),
        (view("u", "a", 0, 7) | {"user_id": "x", "type": "forget"}, click("u", "a", 0)),
        (
            theirs("dataset", id=1, theme="A > B", withdrawn=1, description=None)
            | {"dc.title": "Dataset 1"},
            item("1", categories=["A>B"], withdrawn=True),
        ),
        (
            theirs("soil", lab={"pH": "6.5", "depth": 20}, attributes={"a": "b"}, event_id="x"),
            {"type": "reading", "ph": 6.5, "attributes": {"a": "b", "depth": 20}},
        ),
    ],
)
def test_their_value_is_the_event_that_we_would_have_sent(portal, value, meant):
    assert read(portal, value) == entries([meant])[0].event


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (view(None, "a", 0) | {"user_id": "u"}, "`user_id` is read from `actor.id`"),
        (view("u", "a", 0) | {"objects": []}, "`item_id` is read from `objects.0.id`"),
        (theirs("soil", lab={"pH": "NaN"}), "`ph` is read from `lab.pH`"),
        (theirs("soil", lab=6.5, nitrogen=3), "leads into a plain value"),
        (theirs("login"), "`event.name` is 'login': expected one of view, download, 7"),
        (click("u", "a", 0), "`event.name` is missing"),
        (b'{"event": {"name": "ping"}', "not JSON"),
        (b"[]", "Expected `object`"),
    ],
)
def test_a_refusal_keeps_their_bytes_and_names_their_field(portal, value, reason):
    letter = read(portal, value)
    assert reason in letter.reason
    assert letter.payload_base64 == encoded(value)


def test_the_manuals_example_is_read_as_it_says(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "connecting.md").read_text()
    (path := tmp_path / "m.toml").write_text("".join(re.findall("(?s)```toml(.*?)```", page)))
    feed = Settings(mapping_file=path).mapping.feeds["portal.events"]
    value = json.loads(re.findall("(?s)```json(.*?)```", page)[0])
    assert read(feed, value) == entries([click("42", "d7", 0)])[0].event
    assert read(feed, value | {"objects": []}).reason in page


def test_only_a_type_that_can_be_read_is_skipped():
    feed = feed_of(skip=True, click={"types": ["view"]})
    assert read(feed, {"type": "forget", "user_id": "u", "timestamp": 1}) is None
    assert all(isinstance(read(feed, each), DeadLetter) for each in ({}, {"type": []}, b"", b"{"))


def test_a_lone_kind_takes_untyped_values_but_not_those_of_another_type():
    untyped = {"user_id": "u", "item_id": "a", "timestamp": EPOCH}
    assert read(feed_of(click={}), untyped).kind() == "click"
    assert isinstance(read(feed_of(click={}), untyped | {"type": "forget"}), DeadLetter)
    assert read(feed_of(type="", click={}), untyped | {"type": "dataset"}).kind() == "click"


def test_a_click_takes_the_time_of_its_record_only_when_told_to():
    value = {"user_id": "u", "item_id": "a"}
    feed = feed_of(click={"timestamp": "$time"})
    assert read(feed, value, EPOCH * 1000).timestamp.timestamp() == EPOCH
    assert "`timestamp`" in read(feed_of(click={}), value, EPOCH * 1000).reason
    assert f'add "$time": {EPOCH}000' in read(feed, {"user_id": "u"}, EPOCH * 1000).reason
    assert read(feed, value | {"$time": EPOCH * 1000}).timestamp.timestamp() == EPOCH


def test_the_whole_sample_survives_nesting_and_recording():
    rules = {
        name: {field: ["body", field.upper()] for field in kind.__struct_fields__}
        for name, kind in KINDS.items()
    }
    feed = feed_of(**rules)
    for event in sample.events():
        value = {"type": event["type"], "body": {k.upper(): v for k, v in event.items()}}
        entry = feed(encoded(value), ORIGIN, None)
        assert (
            entry.event == ours(encoded(event), ORIGIN).event == ours(as_line(entry), ORIGIN).event
        )


_plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
_plain |= st.sampled_from(["6.5", "nan", "inf", "null", "true", "2024-01-31", EPOCH, "\ud800"])
_keys = st.sampled_from(["id", "pH", "depth", "0"])
_any = st.recursive(_plain, lambda v: st.lists(v, max_size=2) | st.dictionaries(_keys, v))
_names = "actor objects at id dc.title theme lab attributes withdrawn start_date nitrogen event"
_sound = [
    view("u", "a", 0),
    view("u", "a", 0, "user.deleted"),
    theirs("dataset", id=1) | {"dc.title": "t"},
    theirs("soil", lab={"pH": 6, "depth": 1}),
]


@given(st.sampled_from(_sound), st.dictionaries(st.sampled_from(_names.split()), _any, max_size=2))
def test_any_value_is_recorded_as_what_it_was_read_as(portal, sound, changes):
    entry = portal(payload := encoded(sound | changes), ORIGIN, None)
    assert entry.payload == payload
    assert ours(as_line(entry), ORIGIN).event == entry.event


@given(st.text(min_size=1).filter(lambda text: text.strip() and "\0" not in text), st.data())
def test_an_erasure_finds_their_user_in_a_value_that_is_cut_off(mapping, user, data):
    whole = encoded(view(user, "a", 0))
    cut = whole[: data.draw(st.integers(whole.rindex(b'}, "objects"'), len(whole) - 1))]
    look_for_users(mapping.user_paths())
    try:
        assert owners(cut) == ({user}, None)
        assert owners(whole) == ({user}, entries([click(user, "a", 0)])[0].event.timestamp)
    finally:
        look_for_users([])


def test_a_letter_in_our_names_is_not_mapped_again(mapping, portal):
    entry = portal(encoded(theirs("soil", lab={"pH": 6}, reading_id="r")), ORIGIN, None)
    letter = refuse("it could not be applied", as_line(entry), ORIGIN)
    assert mending.as_entry("key", letter, None, None, mapping).event == entry.event


def test_a_mixed_fetch_counts_once_and_not_past_a_hole(mapping, store):
    values = [theirs("dataset", id="a") | {"dc.title": title} for title in ("old", "new")]
    records = [
        SimpleNamespace(partition=0, offset=n, timestamp=EPOCH * 1000, value=encoded(value))
        for n, value in enumerate([*values, view("u", "a", 0)])
    ]
    store.connection.execute("INSERT INTO offsets VALUES ('portal.events', 0, 'id', 0)")
    broker = Broker("", "", mapping=mapping)

    def apply(start, end):
        found = list(eventlog.entries(broker, "portal.events", records[start:end]))
        fetch = Fetch("portal.events", 0, start, end, found)
        return not store.pipeline.apply_fetches(store.connection, None, [fetch])

    assert (apply(2, 3), store.sequences()) == (False, {})
    assert (apply(0, 3), apply(0, 1), store.sequences()) == (True, True, {"u": ["a"]})
    assert store.rows("SELECT event ->> 'title' FROM items") == [("new",)]


@pytest.mark.parametrize(
    ("name", "given", "problem"),
    [
        ("FEEDS", '{"a": {"click": {"timestamp": ""}}}', "a click needs `timestamp`"),
        ("TOPICS", "clicks=x", "AGRISTREAM_TOPICS is not JSON"),
        ("TOPICS", '{"click": "x"}', "AGRISTREAM_TOPICS: click: expected one of items, clicks"),
        ("TOPICS", '{"clicks": "a b"}', "clicks: a topic's name is"),
        ("TOPICS", '{"clicks": "agristream.scores"}', "agristream.scores has two uses"),
        ("FEEDS", '{"agristream.clicks": {"click": {}}}', "has two uses"),
        ("FEEDS", '{"t": {}}', "t: say which events it carries"),
        ("FEEDS", '{"t": {"view": {}}}', "`view` is not `type`, `skip` or one of click"),
        ("FEEDS", '{"t": {"click": {"user": "u"}}}', "click has no field `user`"),
        ("FEEDS", '{"t": {"click": {"user_id": "a..b"}}}', "t: click: user_id: give a path"),
        ("FEEDS", '{"t": {"click": {"types": "view"}}}', "give a list of types"),
        ("FEEDS", '{"t": {"skip": ["click"], "click": {}}}', "'click' is named twice"),
        ("FEEDS", '{"t": {"type": "", "click": {}, "forget": {}}}', "there can be one kind"),
        ("MAPPING_FILE", None, "is not a file"),
        ("MAPPING_FILE", "[feeds", "is not TOML"),
        ("MAPPING_FILE", "[feed.t.click]", "has `feed`, but may hold only"),
    ],
)
def test_a_wrong_mapping_is_explained(monkeypatch, tmp_path, name, given, problem):
    if name == "MAPPING_FILE":
        if given:
            (tmp_path / "mapping.toml").write_text(given)
        given = str(tmp_path / "mapping.toml")
    monkeypatch.setenv(f"AGRISTREAM_{name}", given)
    with pytest.raises(AgristreamError) as caught:
        read_settings()
    assert problem in str(caught.value)


def test_a_missing_feed_is_not_made(broker):
    mapping = Settings(feeds={f"{broker.prefix}typo": {"click": {}}}).mapping
    for step in (Broker.create_topics, Broker.missing_topics):
        with pytest.raises(ServiceError, match=f"no topic {broker.prefix}typo"):
            step(replace(broker, mapping=mapping))


def test_a_platform_is_served_without_changing_its_topic(command, broker, store, new_database):
    topic, lists = f"portal.{broker.prefix}events", f"portal.{broker.prefix}lists"
    (command.folder / "mapping.toml").write_text(PORTAL.replace("portal.events", topic))
    command.env |= {
        "AGRISTREAM_MAPPING_FILE": "mapping.toml",
        "AGRISTREAM_TOPICS": json.dumps({"recommendations": lists}),
        "AGRISTREAM_KAFKA_RETENTION_DAYS": "30",
    }
    mendable, erasable = view("u", None, 2), view("gone", None, 1)
    values = [
        (0, view("expired", "a", 0)),
        (2, theirs("dataset", id="a") | {"dc.title": "first"}),
        (0, theirs("dataset", id="a") | {"dc.title": "second"}),
        (1, theirs("dataset", id="b") | {"dc.title": "theirs"}),
        (1, view("u", "b", 1, "download")),
        (2, view("u", "a", 0)),
        (2, view("gone", "a", 0)),
        (0, theirs("ping")),
        (1, theirs("soil", lab={"pH": 6})),
        (1, theirs("soil", lab={"pH": 6})),
        (0, mendable),
        (0, erasable),
        (0, view("gone", None, 5, "user.deleted")),
        (1, view("v", "a", 0, "print")),
    ]

    def state(store):
        clicks = sorted(each["event_id"] for each in store.export("clicks"))
        letters = sorted(each["payload_base64"] for each in store.export("dead-letters"))
        tables = [store.rows(f"SELECT id, event::text FROM {t} ORDER BY id") for t in _TABLES]
        return clicks, store.sequences(), letters, tables

    with closing(KafkaAdminClient(**broker.options)) as admin:
        admin.create_topics({name: {"num_partitions": 3} for name in (topic, lists)})
        admin.wait_for_topics([topic, lists])
        with closing(KafkaProducer(**broker.options)) as producer:
            for n, (partition, value) in enumerate(values):
                sent = int(time.time() - 100) * 1000 + n
                producer.send(topic, encoded(value), partition=partition, timestamp_ms=sent).get()
        admin.delete_records({TopicPartition(topic, 0): 1})

        def configs():
            return admin.describe_configs([ConfigResource("TOPIC", t) for t in (topic, lists)])

        before = configs()
        command("send", command.log([item("b"), item("z"), click("u", "c", 3)]))
        worker = command.start("worker")
        command.wait_until_idle()
        assert configs() == before

    assert store.sequences() == {"u": ["a", "b", "c"]}
    titles = store.rows("SELECT event ->> 'title' FROM items ORDER BY id")
    assert titles == [("second",), ("Dataset b",), ("Dataset z",)]
    assert len(store.export("scores")) == 2
    kept = {base64.b64decode(each["payload_base64"]) for each in store.export("dead-letters")}
    assert kept == {encoded(mendable), encoded(values[-1][1])}
    mapped = replace(broker, mapping=Settings(topics={"recommendations": lists}).mapping)
    assert b"u" in {record.key for record in mapped.read(["recommendations"])}

    command("record", "log.jsonl")
    migrate(other := new_database())
    live, command.env["AGRISTREAM_DATABASE_URL"] = command.env["AGRISTREAM_DATABASE_URL"], other
    command("replay", "log.jsonl")
    with connect(other) as connection:
        assert state(Store(connection)) == state(store)

    # One letter is mended in their names, and the other by mending the mapping.
    command.env["AGRISTREAM_DATABASE_URL"] = live
    command.env["AGRISTREAM_FEEDS"] = json.dumps({topic: {"click": {"types": ["view", "print"]}}})
    letters = command.rows("dead-letters", "--json")
    for letter in letters:
        letter["event"]["objects"] = [{"id": "d"}]
    command("dead-letters", "resend", "--from", command.log(letters))
    eventually(lambda: store.sequences() == {"u": ["a", "b", "d", "c"], "v": ["d"]})
    assert not store.export("dead-letters")
    written = replace(broker, prefix="").extents([topic])
    assert sum(extent.end for extent in written.values()) == len(values)
    assert troubles(worker) == []
