"""The console in headless Chromium, on a real API and worker."""

import re
import shutil
from contextlib import closing

import openpyxl
import pytest
from playwright.sync_api import Error, expect, sync_playwright

from agristream.api.access import console_link
from store import registry
from tests.harness import click, deliver, eventually, item, ok, question
from tests.saving import as_text

PAGES = ["overview", "lists", "questions", "crops", "heights", "models"]
MARKUP = '<img src=x onerror="alert(1)"><b>粗</b>'
QUIET = "gpu quic background-networking component-update sync"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        path, flags = shutil.which("chromium"), [f"--disable-{each}" for each in QUIET.split()]
        try:
            started = driver.chromium.launch(executable_path=path, args=flags)
        except Error:
            if path:
                raise
            pytest.skip("no Chromium, so the console is untested: see infra/get_chromium.sh")
        with closing(started):
            yield started


@pytest.fixture
def page(browser, api):
    """It fails its test on an error in a script, a breach of the policy, or an outside request."""
    address, problems = api.keys["address"], []

    def note_request(request):
        if not request.url.startswith((address, "blob:")) or api.keys["admin"] in request.url:
            problems.append(request.url)

    def note_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    def go(name):
        page.click(f'nav a[href="#{name}"]')
        expect(page.locator("nav [aria-current]")).to_have_attribute("href", f"#{name}")

    with browser.new_context(locale="en-GB") as context:
        page = context.new_page()
        page.on("request", note_request)
        page.on("console", note_message)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda d: d.accept() if d.type == "confirm" else problems.append(d))
        page.go = go
        page.goto(api.keys["console"])
        yield page
    assert problems == []


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def clicks_of(api, user):
    return ok(api.get("/users/clicks", params={"user_id": user}))["rows"]


def test_the_files_need_no_key_and_carry_a_strict_policy(api):
    def fetch(path):
        return api.get(api.keys["address"] + path, headers={"Authorization": ""})

    policy = fetch("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert fetch("/console/pages/lists.js").headers["Content-Type"].startswith("text/javascript")
    assert fetch("/console/__init__.py").status_code == 404


def test_the_link_signs_in_and_leaves_no_key_in_the_address(page, api):
    expect(page.locator("h1")).to_have_text("Overview")
    assert page.url == f"{api.keys['address']}/"
    press(page, "Sign out")
    for key in ("not-the-key", api.keys["write"]):
        enter(page, "Admin or read key", key)
        expect(page.get_by_label("Admin or read key")).to_have_value("")
        expect(page.locator(".problem")).to_contain_text("neither")
    enter(page, "Admin or read key", api.keys["admin"])
    expect(page.locator("h1")).to_have_text("Overview")


@pytest.mark.parametrize("role", ["admin", "read"])
def test_every_page_shows_in_both_languages_and_fits_a_phone(page, api, role):
    page.goto(console_link(api.keys["address"], api.keys[role]))
    page.set_viewport_size({"width": 390, "height": 800})
    last = [".totals strong", ".trending .entry", ".queue > *", ".ranking", ".chart", ".versions"]
    for chinese in (False, True):
        for name, drawn in zip(PAGES, last, strict=True):
            page.go(name)
            expect(page.locator(drawn).first).to_be_visible()
            titles = page.locator("h1, h2, nav a, .field > span").all_inner_texts()
            assert {bool(re.search("[一-鿿]", t)) for t in titles if "pH" not in t} == {chinese}
            assert page.locator("html").evaluate("root => root.scrollWidth") == 390
            expect(page.get_by_role("alert")).to_be_empty()
        assert bool(page.locator("main button").count()) == (role == "admin")
        press(page, "English" if chinese else "中文")


def test_the_overview_follows_the_stream(page, api):
    def tile(name):
        return page.locator(".tile", has_text=name).locator("strong")

    deliver(api, click("real", "sample-item-1", 0) | {"timestamp": "2026-06-01"})
    page.reload()
    expect(page.locator(".rows")).to_contain_text("recommender-1")
    expect(tile("Throughput")).to_have_text("0")
    expect(page.get_by_label("Simulate visitors")).to_have_count(0)  # among real users
    eventually(lambda: ok(api.delete("/users?user_id=real&wait=true"))["applied"])
    page.reload()
    page.get_by_label("Simulate visitors").check()
    expect(tile("Throughput")).to_have_text(re.compile("[1-9]"))
    page.get_by_label("Simulate visitors").uncheck()
    expect(tile("Throughput")).to_have_text("0")
    api.post("/events", json={"type": "reading", "ph": 41})
    expect(tile("Dead letters")).to_have_text("1")
    expect(page.locator(".payload")).to_contain_text("41")


@pytest.mark.parametrize(("user", "kept"), [("sample-user-5", True), ("someone", False)])
def test_a_click_changes_the_list_and_only_a_sample_user_s_is_stored(page, api, user, kept):
    deliver(api, click("someone", "sample-item-1", 0))
    before = len(clicks_of(api, user))
    page.go("lists")
    expect(page.locator(".trending .entry").first).to_be_visible()
    enter(page, "User", user)
    expect(page.locator(".clicks .title").first).to_have_text(clicks_of(api, user)[0]["title"])
    titles = page.locator(".list .title")
    chosen = titles.first.inner_text()
    titles.first.click()
    expect(page.locator(".clicks .title").first).to_have_text(chosen)
    assert chosen not in titles.all_inner_texts() and titles.count() == 10
    expect(page.locator(".list")).to_contain_text("new")
    expect(page.locator(".list em").first).to_be_visible()  # the item that a reason names
    assert len(after := clicks_of(api, user)) == before + kept
    assert bool(after[0]["recommendation_id"]) == kept


def test_a_question_finds_its_answer_and_an_expert_confirms_and_rejects(page, api):
    page.go("questions")
    page.get_by_label("Question").press_sequentially("稻子发生纹枯病该咋治")
    expect(page.locator(".answer")).to_contain_text("打捞菌核")
    for text, ruling, label in (
        ("稻瘟病的早期症状", "Confirm", 1),
        ("秧田稻蓟马怎么防治", "Reject", 0),
    ):
        page.get_by_label("Question").fill(text)
        press(page, "Ask")
        review = page.locator(".review", has=page.get_by_role("heading", name=text))
        earlier = review.locator(".label").first.inner_text()
        press(review, ruling)
        expect(review.get_by_text(earlier, exact=True)).to_have_count(0)
        pair = {"text_a": text, "text_b": earlier}
        (score,) = ok(api.post("/scores/pairs", json=pair))["results"]
        assert (score["evidence"]["basis"], score["probability"]) == ("expert", label)


def upload(page, rows):
    file = {"name": "soil.csv", "mimeType": "text/csv", "buffer": as_text(rows).encode("gb18030")}
    page.set_input_files("input[type=file]", file)


def test_a_form_and_a_table_give_crop_rankings(page):
    page.go("crops")
    best = page.locator(".ranking .label").first
    for name, value in {"nitrogen": 45, "phosphorus": 8, "organic_matter": 9, "ph": 8.2}.items():
        page.fill(f"[name={name}]", str(value))
    press(page, "Rank crops")
    expect(best).to_have_text("millet")
    expect(page.locator(".ranking i")).to_have_count(6)
    enter(page, "pH", "41")
    expect(page.get_by_role("alert")).to_contain_text("ph")

    upload(
        page, [["碱解氮", "速效钾", "pH"], [140, 90, 5.6], [85, 150, 77], *[[85, 150, 7.6]] * 30]
    )
    expect(page.locator(".scored .problem")).to_contain_text("ph")
    press(page, "Show more")
    expect(page.locator(".scored tbody tr")).to_have_count(32)
    press(page, "Ranking")
    expect(best).to_have_text("rice")
    with page.expect_download() as download:
        press(page, "Download xlsx")
    with download.value.path().open("rb") as file:
        assert "rice" in list(openpyxl.load_workbook(file).active.values)[1]


def test_a_height_curve_lies_over_its_plot_s_trees(page, api):
    page.go("heights")
    expect(page.locator(".chart .dot:not(.asked)")).to_have_count(20)
    tree = {"plot_id": "sample-stand-0", "species": page.get_by_label("Species").input_value()}
    (score,) = ok(api.post("/scores/readings", json=tree | {"dbh_cm": 24}))["results"]
    shown = page.locator(".estimate strong").inner_text().removesuffix(" m")
    assert float(shown) == pytest.approx(score["height_m"], abs=0.051)
    expect(page.locator(".chart .band")).to_be_visible()
    enter(page, "Plot", "")
    expect(page.locator(".chart .dot:not(.asked)")).to_have_count(0)


def test_a_model_is_rolled_back_and_made_live_again(page, api):
    page.go("models")
    crops = page.locator(".card", has=page.get_by_role("heading", name="Crops"))
    expect(crops).to_contain_text("passed")
    press(crops, "Roll back")
    expect(crops.locator(".solid")).to_have_count(0)
    assert registry.live_version(api.store.connection, "crop") is None
    page.go("crops")
    expect(page.locator(".remark")).to_contain_text("no model yet")
    page.go("models")
    press(crops, "Make live")
    expect(crops.locator(".solid")).to_have_text("live")
    press(crops, "Unpin")
    eventually(lambda: not registry.find(api.store.connection, "crop-2").pinned)
    assert registry.live_version(api.store.connection, "crop") == "crop-2"


def test_markup_in_anyone_s_text_stays_text(page, api):
    def shows(selector):
        expect(page.locator(selector, has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img, main b").count() == 0

    tree = {"type": "reading", "plot_id": MARKUP, "species": MARKUP, "dbh_cm": 20, "height_m": 15}
    answer = {"type": "answer", "question_id": MARKUP, "text": MARKUP}
    catalogue = [item(f"{MARKUP}{n}", title=MARKUP, categories=["<i"]) for n in range(3)]
    deliver(
        api, *catalogue, click(MARKUP, f"{MARKUP}0", 10**7), question(MARKUP, MARKUP), answer, tree
    )
    api.post("/events", json={"type": MARKUP})
    expect(page.locator(".payload", has_text="<img src=x").first).to_be_visible()
    shows("td")  # the reason quotes it

    page.go("lists")
    expect(page.locator(".trending .entry").first).to_be_visible()
    page.get_by_label("Category").fill("<i")
    enter(page, "User", MARKUP)
    for selector in (".clicks .title", ".list .title", ".list em"):
        shows(selector)

    # The model finds no such text `similar`, so the queue is made from what a look-up gives.
    queue = [ok(api.get("/questions/lookup", params={"text": MARKUP})) | {"text": MARKUP}]
    page.route("**/v1/questions/review?*", lambda route: route.fulfill(json={"rows": queue}))
    page.go("questions")
    page.get_by_label("Question").fill(MARKUP)
    for selector in (".answer", ".candidate .label", ".review h3", ".earlier .label"):
        shows(selector)

    page.go("crops")
    enter(page, "Soil type", MARKUP)
    shows(".remark")
    upload(page, [["pH", MARKUP], [6, MARKUP]])
    shows(".scored .remark")

    page.go("heights")
    expect(page.locator(".chart")).to_be_visible()
    enter(page, "Plot", MARKUP)
    shows(".remark")
    expect(page.locator(".chart .dot title").first).to_contain_text(MARKUP)


def test_a_lost_api_is_said_and_the_page_comes_back(page):
    expect(page.locator(".totals strong").first).to_be_visible()
    page.context.set_offline(True)
    expect(page.locator(".tile.bad")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.locator(".tile")).to_have_count(4)
