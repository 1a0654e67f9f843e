"""Upserts, offsets, and what a failure does to a batch."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.errors import ServiceError
from store import offsets, records
from store.database import connect
from store.schema import REVISIONS, migrate, schema_revision
from streams.pipeline import Fetch
from tests.harness import EPOCH, Store, click, entries, item
from tests.ledger import Platform


def titles(store):
    return {each.item_id: each.title for each in records.items.all(store.connection)}


def reading(**fields):
    return {"type": "reading", "reading_id": "r", **fields}


def test_the_later_timestamp_wins_else_the_later_arrival(store):
    store.replay([item("a", title="new", timestamp=20), item("a", title="old", timestamp=10)])
    store.replay([item("b", title="first"), item("b", title="second")])
    assert titles(store) == {"a": "new", "b": "second"}


def test_an_event_sent_again_does_not_undo_a_later_edit(store):
    first = item("a", title="first", event_id="e1")
    store.replay([first, item("a", title="second", event_id="e2"), first])
    store.replay([first])
    assert titles(store) == {"a": "second"}


times = st.none() | st.integers(EPOCH, EPOCH + 3)
upserts = st.one_of(
    st.builds(item, st.just("a"), title=st.sampled_from("xyz"), timestamp=times),
    st.builds(reading, ph=st.integers(4, 8), timestamp=times),
    st.builds(reading, crop=st.sampled_from("xyz"), timestamp=times),
)


@settings(max_examples=40)
@given(st.lists(upserts, max_size=8), st.integers(1, 8))
def test_neither_batches_nor_loading_twice_change_what_is_stored(store, events, size):
    def state():
        return store.rows("SELECT event FROM items UNION ALL SELECT event FROM readings")

    store.clear()
    store.replay(events)
    whole = state()
    store.clear()
    for _ in range(2):
        store.replay(events, size)
        assert state() == whole


@settings(max_examples=10)
@given(st.integers(0, 1_000), st.integers(2, 60))
def test_batch_size_changes_nothing_in_a_stream_of_every_kind(store, seed, size):
    def state(size):
        store.clear()
        store.replay(events, size)
        names = ("clicks", "sequences", "recommendations", "matches", "scores", "dead-letters")
        return [sorted(map(str, store.export(name))) for name in names]

    events = Platform(seed, users=5).events(200)
    assert state(size) == state(None)


def test_measurements_and_outcomes_keep_their_own_times_in_any_order_of_arrival(store):
    parts = [{"ph": 5, "crop": "maize"}, {"ph": 7}, {"crop": "rice"}, {"height_m": 9}]
    for events in permutations(reading(**part, timestamp=n) for n, part in enumerate(parts, 1)):
        store.clear()
        store.replay(events, size=1)
        (stored,) = records.readings.all(store.connection)
        assert (stored.ph, stored.crop, stored.height_m) == (7, "rice", 9)


def test_a_dead_letter_is_stored_whatever_its_reason_and_origin_hold(store):
    letter = {"type": "dead-letter", "reason": "a\0", "payload_base64": "", "origin": {}}
    store.replay([letter, {**letter, "origin": {"file": "\0"}}, click("u\0", "x", 0), item("a")])
    assert (len(store.export("dead-letters")), list(titles(store))) == (3, ["a"])


def test_writers_of_the_same_readings_all_succeed(url, store):
    events = [reading(reading_id=n, ph=6) for n in range(200)]

    def write(step):
        with connect(url) as connection:
            return Store(connection).replay(events[::step], size=50)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, [1, -1, 1, -1])) == [[]] * 4
    assert store.rows("SELECT count(*), count(DISTINCT key) FROM outbox") == [(200, 200)]


def fetch(start, end, used):
    batch = entries([item("a", title=str(offset)) for offset in used])
    for entry, offset in zip(batch, used, strict=True):
        entry.origin.offset = offset
    return Fetch("topic", 0, start, end, batch)


def test_a_fetch_skips_what_is_applied_passes_gaps_and_stops_at_a_hole(store):
    def apply(*arguments):
        applied = not store.pipeline.apply_fetches(store.connection, "items", [fetch(*arguments)])
        return applied, titles(store)["a"], offsets.positions(store.connection)["topic", 0][1]

    offsets.begin(store.connection, "topic", 0, offsets.Position("id", 0))
    assert apply(0, 5, [0, 3]) == (True, "3", 5)
    assert apply(0, 2, [0]) == (True, "3", 5)
    assert apply(0, 7, [0]) == (True, "3", 7)
    assert apply(8, 9, [8]) == (False, "3", 7)

    offsets.begin(store.connection, "topic", 1, offsets.Position("id", 0))
    both = [fetch(8, 9, [8]), fetch(0, 2, [1])._replace(partition=1)]
    assert store.pipeline.apply_fetches(store.connection, "items", both) == [0]
    stored = [each.next_offset for _, each in sorted(offsets.positions(store.connection).items())]
    assert (titles(store)["a"], stored) == ("1", [7, 2])


def break_clicks(store, when, code):
    store.connection.execute(
        f"""CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'no' USING ERRCODE = '{code}'; END $$;
            CREATE TRIGGER fail BEFORE INSERT ON clicks FOR EACH ROW WHEN ({when})
            EXECUTE FUNCTION fail()"""
    )


def test_an_event_that_makes_a_query_fail_is_refused_alone(store):
    break_clicks(store, "NEW.item_id = '6'", "data_exception")
    (letter,) = store.replay([click("u", n, n) for n in range(10)])
    assert letter.origin.line == 7
    assert store.sequences() == {"u": list("012345789")}
    assert len(store.export("dead-letters")) == 1


@pytest.mark.parametrize(
    "code", ["disk_full", "insufficient_privilege", "read_only_sql_transaction"]
)
def test_a_fault_of_the_database_refuses_no_event_and_stores_nothing(store, code):
    break_clicks(store, "true", code)
    with pytest.raises(psycopg.Error):
        store.replay([click("u", "x", 0)])
    assert store.export("dead-letters") == store.export("sequences") == []


def test_migrating_leaves_someone_elses_tables_alone(new_database):
    url = new_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE users (name text); CREATE TABLE alembic_version (x int)")
    migrate(url)
    migrate(url)
    with connect(url) as connection:
        assert schema_revision(connection) == REVISIONS[-1]
        assert Store(connection).replay([click("u", "x", 0)]) == []


def test_a_database_from_a_newer_release_is_refused(url, store):
    store.connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ServiceError, match="newer agristream"):
        migrate(url)


def test_a_database_that_cannot_hold_chinese_is_refused(new_database):
    with pytest.raises(ServiceError, match="LATIN1"):
        migrate(new_database("ENCODING LATIN1 TEMPLATE template0"))
