"""What a portal asks of the recommender, on a stored platform with a live model."""

import json
import random
import time

import pytest

from agristream import sample
from schemas.errors import RequestError
from schemas.requests import Filters, ListRequest
from store.database import connect
from store.schema import migrate
from streams import training
from streams.recommendations import Recommender
from tests.harness import EPOCH, Command, Store, click, item

ITEMS = sample.catalogue.items(random.Random(0))
BY_ID = {each["item_id"]: each for each in ITEMS}
RAIN, SNOW = "sample-item-1", "sample-item-190"


@pytest.fixture(scope="module")
def portal(new_database):
    migrate(url := new_database())
    with connect(url) as connection:
        store = Store(connection)
        store.replay(ITEMS + sample.catalogue.clicks(random.Random(0), ITEMS, 400))
        assert training.train(connection, "recommender", "default", "auto", lambda *_: None).live
        recommender, store.url = Recommender("auto"), url
        store.ask = lambda **request: recommender.answer(connection, ListRequest(**request))
        yield store


def ids(page):
    return [each.item_id for each in page.items]


def subjects(item_ids):
    return {BY_ID[each]["categories"][0] for each in item_ids if each in BY_ID}


def test_a_click_changes_the_next_list_and_a_guest_gets_the_same(portal):
    portal.replay([click("visitor", RAIN, 0)])
    first = portal.ask(user_id="visitor")
    assert subjects(ids(first)[:5]) == subjects([RAIN])
    portal.replay([click("visitor", SNOW, 1), click("visitor", "sample-item-191", 2)])
    second = portal.ask(user_id="visitor")
    assert subjects(ids(second)[:3]) == subjects([SNOW])
    assert second.recommendation_id != first.recommendation_id
    assert second.recommendation_id.startswith(f"{second.model_version}:")

    stored = portal.by_id("recommendations")["visitor"]
    assert [each["item_id"] for each in stored["items"]] == ids(second)
    assert stored["recommendation_id"] == second.recommendation_id
    assert portal.ask(viewed=(RAIN, SNOW, "sample-item-191")).items == second.items


def test_a_new_item_is_listed_and_a_withdrawn_one_leaves_every_list_full(portal):
    portal.replay([BY_ID[RAIN] | {"item_id": "fresh/新"}])
    assert "fresh/新" in ids(portal.ask(viewed=(RAIN,), k=20))
    assert ids(portal.ask(similar_to=RAIN))[0] == "fresh/新"
    gone = portal.by_id("recommendations")["sample-user-0"]["items"][0]["item_id"]
    portal.replay([item(gone, withdrawn=True)])
    while portal.pipeline.refresh(portal.connection, "recommendations"):
        pass
    for (body,) in portal.rows("SELECT body FROM recommendations"):
        assert (len(body["items"]), f'"item_id": "{gone}"' in json.dumps(body)) == (10, False)
    for request in ({}, {"user_id": "sample-user-0"}, {"similar_to": RAIN}):
        assert gone not in ids(portal.ask(**request, k=500))


def test_seen_and_excluded_items_are_left_out(portal):
    viewed = (RAIN, "sample-item-2")
    everything = ids(portal.ask(viewed=viewed, k=500, include_seen=True))
    unseen = ids(portal.ask(viewed=viewed, k=500, exclude=frozenset([SNOW, "unknown"])))
    assert {*everything} - {*unseen} == {*viewed, SNOW}


@pytest.mark.parametrize("asked", [{}, {"user_id": "pager"}, {"similar_to": SNOW}])
def test_paging_repeats_nothing_and_skips_nothing_though_the_list_changes(portal, asked):
    portal.replay([click("pager", RAIN, 0)])
    filters = Filters.read(["Land", "sdgs > SDG 6"], "2012", None)
    expected, pages = ids(portal.ask(**asked, filters=filters, k=500)), []
    while not pages or pages[-1].next_page:
        page = pages[-1].next_page if pages else None
        pages.append(portal.ask(**asked, filters=filters, k=7, page=page))
        portal.replay([click("pager", f"sample-item-{100 + len(pages)}", len(pages))])
    assert sorted(each for page in pages for each in ids(page)) == sorted(expected)
    assert (len(expected) in (39, 40), {len(page.items) for page in pages[:-1]}) == (True, {7})


def test_an_unknown_user_gets_what_is_trending_and_is_told_so(portal, store):
    for page in (portal.ask(user_id="nobody"), portal.ask(viewed=("unknown",))):
        assert (page.model_version, len(page.items)) == ("fallback-trending", 10)
        assert {each.reason for each in page.items} == {"trending; not personalised"}
    store.replay([click(f"u{n}", "old hit", 0) for n in range(50)])
    store.replay([click(f"u{n}", "rising", 90 * 86_400) for n in range(3)])
    store.replay([click("bot", "reloaded", 90 * 86_400 - n) for n in range(50)])
    store.replay([click("wrong clock", "ahead", time.time() - EPOCH + 300 * 86_400)])
    page = Recommender("cpu").answer(store.connection, ListRequest())
    assert ids(page) == ["rising", "reloaded", "old hit"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda portal: portal.ask(k=0), "from 1 to 1,000"),
        (lambda portal: portal.ask(k=1_001), "from 1 to 1,000"),
        (lambda portal: portal.ask(page="稻"), "next_page"),
        (lambda portal: portal.ask(page=portal.ask().next_page[:-4]), "next_page"),
        (lambda portal: portal.ask(similar_to="unknown"), "no item 'unknown'"),
        (lambda portal: portal.ask(user_id="a\0"), "`user` contains a NUL"),
        (lambda portal: Filters.read([], "01/02/2020", None), "`from` .* year first"),
        (lambda portal: Filters.read([], "2020", "2019"), "`to` is before"),
        (lambda portal: Filters.read([" > "], None, None), "`category` is empty"),
    ],
)
def test_a_request_that_makes_no_sense_is_told_why(portal, ask, message):
    with pytest.raises(RequestError, match=message):
        ask(portal)


def test_the_commands_list_and_evaluate(portal, tmp_path):
    command = Command(tmp_path, DATABASE_URL=portal.url)
    options = ["--viewed", RAIN, "-k", "3", "--category", "Cryosphere", "--to", "1985"]
    (page,) = command.rows("recommend", *options)
    found = [BY_ID[each["item_id"]] for each in page["items"]]
    assert [(e["categories"][0], e["start_date"]) for e in found] == [
        ("Cryosphere>Snow", "1981-01-01")
    ] * 3

    rows = command.rows("evaluate", "recommender", "--json", "--plot", "curves.svg")
    recall = {(row["protocol"], row["method"]): row["recall"] for row in rows}
    for protocol in ("last-two", "time"):
        others = [recall[protocol, method] for method in ("item-CF", "default", "paper")]
        assert min(others) > 2 * recall[protocol, "popularity"]
    assert "MRR@N" in (tmp_path / "curves.svg").read_text()
    assert len(command.rows("models", "--json")) == 1


def test_a_catalogue_with_no_text_is_evaluated_without_the_paper(command, store):
    store.replay([item(n, title="") for n in range(30)])
    store.replay([click(u, (u + n % 5) % 30, 400 * n) for u in range(90) for n in range(6)])
    done = command("evaluate", "recommender", "--protocol", "last", "--json")
    assert "paper skipped" in done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["recall"] > 0.9  # not the repeat at the end
