import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from store.database import connect, lock
from tests.harness import EPOCH, Store, click, item, question


def expected_sequences(events):
    """The rule as the manual states it, with no regard for speed."""
    erased, stored = {}, {}
    for event in events:
        if event["type"] == "forget":
            erased[event["user_id"]] = max(erased.get(event["user_id"], 0), event["timestamp"])
    for event in events:
        if event["type"] == "click" and event["timestamp"] > erased.get(event["user_id"], 0):
            stored.setdefault((event["user_id"], event["item_id"], event["timestamp"]))
    ordered, sequences = sorted(stored, key=lambda each: each[2]), {}
    for place, (user, item_id, when) in enumerate(ordered):
        if not any((u, i) == (user, item_id) and when - t <= 300 for u, i, t in ordered[:place]):
            sequences.setdefault(user, []).append(item_id)
    return {user: items[-50:] for user, items in sequences.items()}


def forget(user, second):
    return {"type": "forget", "user_id": user, "timestamp": EPOCH + second}


users, seconds = st.sampled_from("ab"), st.integers(0, 12).map(lambda n: n * 100)
clicks = st.builds(click, users, st.sampled_from("xyz"), seconds)


@settings(max_examples=60)
@given(
    st.lists(st.one_of(*[clicks] * 9, st.builds(forget, users, seconds)), max_size=25),
    st.integers(1, 25),
)
def test_sequences_follow_the_rule_whatever_the_order_and_the_batches(store, events, size):
    store.clear()
    store.replay(events, size)
    assert store.sequences() == expected_sequences(events)
    stored = store.export("clicks")
    store.replay(events, size)
    assert (store.sequences(), store.export("clicks")) == (expected_sequences(events), stored)


def test_a_late_click_can_take_a_later_one_out_of_the_sequence(store):
    store.replay([click("u", "x", 0), click("u", "y", 10), click("u", "x", 600)])
    assert store.sequences() == {"u": ["x", "y", "x"]}
    store.replay([click("u", "x", 300)])
    assert store.sequences() == {"u": ["x", "y"]}
    assert len(store.export("clicks")) == 4


def test_a_late_click_is_placed_rightly_behind_a_long_run_of_repeats(store):
    events = [click("u", f"i{n}", n * 400) for n in range(70)]
    events += [click("u", "reloaded", 30_000 + n) for n in range(500)]
    events.append(click("u", "late", 27_000))
    store.replay(events, size=570)
    assert store.sequences() == expected_sequences(events)


def test_an_event_id_counts_once_even_within_a_batch(store):
    store.replay([click("u", "x", 0, event_id="e"), click("v", "y", 1, event_id="e")])
    store.replay([click("w", "z", 2, event_id="e")])
    assert store.sequences() == {"u": ["x"]}


def test_writers_of_the_same_users_lose_nothing(url, store):
    events = [click(f"u{n % 20}", f"i{n}", n) for n in range(900)]

    def write(seed):
        with connect(url) as connection:
            Store(connection).replay(random.Random(seed).sample(events, len(events)), size=60)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert len(store.export("clicks")) == 900
    assert store.sequences() == expected_sequences(events)


def test_an_erased_user_is_named_nowhere_even_after_the_old_log_is_replayed(store):
    history = [
        click("erased", "x", 0),
        click("other", "y", 0),
        question("q", "稻", user_id="erased"),
    ]
    store.replay([*history, click("erased", "", 1)])
    assert len(store.export("recommendations")) == 2
    store.replay([click("erased", "z", 2), click("other", "z", 2)])
    store.replay([forget("erased", 5)])
    assert store.rows("SELECT ids FROM backlog") == [(["other"],)]
    store.replay(history)
    assert list(store.by_id("recommendations")) == list(store.sequences()) == ["other"]
    for table in ("clicks", "users", "erasures", "questions", "matches", "dead_letters", "backlog"):
        assert "erased" not in str(store.rows(f"SELECT t::text FROM {table} t")), table
    unsent = store.rows("SELECT topic, body FROM outbox WHERE key = 'erased' OR topic LIKE 'dead%'")
    assert unsent == [("recommendations", None)]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("size", [1, 3])
def test_an_erasure_covers_dead_letters_up_to_its_time_in_any_order(store, step, size):
    store.replay([click("u", "", 0), click("u", "", 9), forget("u", 5)][::step], size)
    assert [each["origin"]["line"] for each in store.export("dead-letters")] == [2]


def test_an_erasure_does_not_wait_for_questions_to_be_matched(url, store):
    store.replay(
        [
            question("old", "稻", user_id="u"),
            question("new", "稻", user_id="u", timestamp=EPOCH + 9),
        ]
    )
    with connect(url) as matching, matching.transaction():
        lock(matching, "matches")
        store.connection.execute("SET lock_timeout = '2s'")
        store.replay([forget("u", 5)])
    assert store.rows("SELECT id FROM questions WHERE event ? 'user_id'") == [("new",)]


def listed(store, user):
    return [each["item_id"] for each in store.by_id("recommendations")[user]["items"]]


def test_without_a_model_lists_are_of_popular_unseen_items_and_say_so(store):
    store.replay([click(user, "hit", 0) for user in "abc"] + [click("a", "rare", 1)])
    store.replay([click("d", "own", 0), *(item(f"quiet{n:02}") for n in range(12))])
    assert listed(store, "d") == ["hit", "rare", *(f"quiet{n:02}" for n in range(8))]
    found = store.by_id("recommendations")["d"]
    assert found["model_version"] == "fallback-trending"
    assert "not personalised" in found["items"][0]["reason"]


def test_a_list_follows_clicks_and_withdrawals_and_omits_items_seen_long_ago(store):
    store.replay([item("a"), item("b"), item("c"), *(click("u", n, n) for n in range(60))])
    store.replay([click("other", "0", 0)])
    assert listed(store, "u") == ["a", "b", "c"]
    store.replay([click("u", "a", 100), item("b", withdrawn=True)])
    assert listed(store, "u") == ["c"]


def test_a_list_made_before_the_catalogue_arrived_is_filled_without_a_reader(store):
    store.replay([click("u", "x", 0)])
    assert listed(store, "u") == []
    store.replay([item("y")])
    assert store.pipeline.refresh(store.connection, "recommendations") == 1
    assert store.rows("SELECT body #>> '{items,0,item_id}' FROM recommendations") == [("y",)]
