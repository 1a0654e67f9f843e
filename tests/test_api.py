"""Each route, asked over HTTP of a real `serve` with a worker beside it."""

import base64
import csv
import io
import json
import random
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import msgspec
import openpyxl
import pytest

from agristream import sample
from agristream.api.calls import MAX_BATCH, MAX_BODY_BYTES
from schemas.requests import ListRequest
from streams.recommendations import Recommender
from tests.harness import bearer, click, deliver, eventually, item, ok, question, refusal, same
from tests.saving import as_text, as_workbook

SUBJECT = {i["item_id"]: i["categories"][0] for i in sample.catalogue.items(random.Random(0))}
RAIN, SNOW = "sample-item-1", "sample-item-190"
SOIL = {"nitrogen": 140, "phosphorus": 15, "potassium": 90, "organic_matter": 30, "ph": 5.8}
ODD_IDS = [
    "10.1000/a/../b",
    "a%2Fb?c=d&e#f",
    "新疆/棉花 1",
    "'; DROP TABLE users;--",
    " . ",
    "a\nb",
]


def get(api, path, **params):
    return ok(api.get(path, params=params))


def ids(page):
    return [each["item_id"] for each in page["items"]]


def pages(api, path, **params):
    page = {}
    while True:
        yield (found := get(api, path, **params, **page))
        if not found["next_page"]:
            return
        page = {"page": found["next_page"]}


def test_each_click_is_in_the_very_next_list(api):
    viewed = [RAIN]
    for second in range(20):
        deliver(api, click("eager", viewed[-1], second))
        listed = get(api, "/recommendations", user_id="eager")
        assert listed["model_version"] == "recommender-1"
        assert not set(ids(listed)) & set(viewed)
        assert listed["items"] == get(api, "/recommendations", viewed=viewed)["items"]
        viewed.append(ids(listed)[0])
    assert get(api, "/users/sequence", user_id="eager")["item_ids"] == viewed[:-1]
    clicks = [r for page in pages(api, "/users/clicks", user_id="eager", k=7) for r in page["rows"]]
    assert [each["item_id"] for each in clicks] == viewed[-2::-1]
    assert all(each["title"] for each in clicks)


def test_lists_asked_at_once_are_those_asked_one_by_one(api):
    rng, alone = random.Random(0), Recommender("auto")

    def subject():
        return rng.choice([
            {"user_id": f"sample-user-{rng.randrange(220)}"},
            {"viewed": tuple(rng.sample(list(SUBJECT), 3))},
            {"user_id": f"sample-user-{rng.randrange(9)}", "viewed": (SNOW,)},
            {"user_id": f"sample-user-{rng.randrange(9)}", "include_seen": True},
        ])  # fmt: skip

    asked = [subject() | {"k": rng.choice([3, 10, 10, 25])} for _ in range(120)]
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda each: get(api, "/recommendations", **each), asked))
    for each, answer in zip(asked, answers, strict=True):
        expected = alone.answer(api.store.connection, ListRequest(**each))
        assert answer == msgspec.to_builtins(expected)


@pytest.mark.parametrize(
    ("path", "subject", "version", "count"),
    [
        ("/recommendations", {"viewed": SNOW}, "recommender-1", 60),
        ("/recommendations", {"user_id": "unknown"}, "fallback-trending", 60),
        ("/items/similar", {"item_id": RAIN}, "metadata", 59),
        ("/items/trending", {"exclude": [RAIN, "sample-item-2"]}, "fallback-trending", 58),
    ],
)
def test_filtered_pages_hold_each_item_once(api, path, subject, version, count):
    found = list(pages(api, path, **subject, category="atmosphere", k=25))
    listed = [each for page in found for each in ids(page)]
    assert len(listed) == len(set(listed)) == count
    assert {SUBJECT[each].split(">")[0] for each in listed} == {"Atmosphere"}
    assert {page["model_version"] for page in found} == {version}
    early = get(api, "/items", item_id=ids(get(api, path, **subject, to="1985")))["rows"]
    assert [each["start_date"] for each in early] == ["1981-01-01"] * 10


def test_a_withdrawn_item_leaves_the_very_next_list(api):
    deliver(api, item("brief", title="Yangtze basin precipitation", categories=["Brief"]))
    assert ids(get(api, "/recommendations", user_id="first", category="Brief")) == ["brief"]
    deliver(api, item("brief", categories=["Brief"], withdrawn=True))
    assert ids(get(api, "/recommendations", user_id="first", category="Brief")) == []
    best = ids(get(api, "/recommendations", user_id="sample-user-7"))[0]
    (event,) = get(api, "/items", item_id=best)["rows"]
    deliver(api, event | {"withdrawn": True})
    assert best not in ids(get(api, "/recommendations", user_id="sample-user-7"))
    deliver(api, event)


@pytest.mark.parametrize("name", ODD_IDS)
def test_any_id_can_be_asked_for_and_erased(api, name):
    tree = {"type": "reading", "reading_id": name, "plot_id": name, "dbh_cm": 20, "height_m": 15}
    deliver(api, item(name), click(name, name, 0), question(name, "水稻稻瘟病怎么防治"), tree)
    assert get(api, "/users/sequence", user_id=name)["item_ids"] == [name]
    assert get(api, "/recommendations", user_id=name)["user_id"] == name
    assert len(get(api, "/items/similar", item_id=name)["items"]) == 10
    assert get(api, "/questions/match", question_id=name)["verdict"] == "duplicate"
    assert get(api, "/scores", reading_id=name)["height_m"] > 1.3
    assert get(api, "/plots/trees", plot_id=name)["rows"][0]["reading_id"] == name
    assert ok(api.delete("/users", params={"user_id": name, "wait": True}))["applied"]
    assert get(api, "/users/clicks", user_id=name)["rows"] == []
    assert get(api, "/recommendations", user_id=name)["model_version"] == "fallback-trending"


def test_a_batch_keeps_its_good_events_and_names_each_bad_one(api):
    bad = [click("", RAIN, 0), {"type": "reading", "ph": 15}, {"type": "rumour"}, {"type": "item"}]
    response = api.post("/events?wait=true", json=[click("mixed", RAIN, 0), *bad])
    assert refusal(response) == (202, "user_id", "ph", "type", "item_id")
    assert [each["index"] for each in response.json()["errors"]] == [1, 2, 3, 4]
    assert get(api, "/users/sequence", user_id="mixed")["item_ids"] == [RAIN]
    letters = [row for page in pages(api, "/dead-letters", k=3) for row in page["rows"]]
    payloads = [json.loads(base64.b64decode(row["payload_base64"])) for row in letters[:4]]
    assert payloads == bad[::-1]
    assert get(api, "/overview")["dead_letters"] == len(letters)
    assert refusal(api.post("/events", json=bad[1])) == (400, "ph")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("/recommendations?k=0", (400, "k")),
        ("/recommendations?k=1001", (400, "k")),
        ("/recommendations?k=ten", (400, "k")),
        ("/recommendations?page=nonsense", (400, "page")),
        ("/recommendations?from=2020&to=2010", (400, "to")),
        ("/recommendations?from=soon", (400, "from")),
        ("/recommendations?user_id=%00", (400, "user_id")),
        ("/recommendations?user=misspelt", (400, "user")),
        (f"/recommendations?user_id={'u' * 257}", (400, "user_id")),
        ("/items/similar", (400, "item_id")),
        ("/items/similar?item_id=unknown", (404, "item_id")),
        ("/questions/match?question_id=unknown", (404, "question_id")),
        ("/scores?reading_id=unknown", (404, "reading_id")),
        ("/dead-letters?page=-1", (400, "page")),
        ("/nowhere", (404, None)),
        ("/events", (405, None)),
    ],
)
def test_an_error_names_its_field(api, address, expected):
    assert refusal(api.get(address)) == expected


def test_bodies_past_a_limit_are_refused_whole(api):
    def post(content):
        return refusal(api.post("/events", content=content))

    assert post(b'{"type": ') == post(b"") == post(b"[" * 100_000) == (400, "body")
    assert post(json.dumps([click("flood", RAIN, 0)] * (MAX_BATCH + 1))) == (413, "body")
    assert post(b" " * (MAX_BODY_BYTES + 1)) == (413, "body")
    assert post(b" " * 2**16 for _ in range(70)) == (413, "body")  # with no length given
    deliver(api, *(click("flood", SNOW, n) for n in range(MAX_BATCH)))
    assert api.store.rows("SELECT DISTINCT item_id FROM clicks WHERE user_id = 'flood'") == [
        (SNOW,)
    ]


def test_every_route_but_health_takes_only_its_own_key_or_the_admin_key(api):
    keys, opened = api.keys, set()
    for path, operations in get(api, "/openapi.json")["paths"].items():
        for method, operation in operations.items():
            (needed,) = operation["tags"]
            opened.add(needed)
            for role in ("read", "write", "admin", "none"):
                headers = bearer(keys.get(role, keys["admin"][:-1]))
                status = api.request(method, keys["address"] + path, headers=headers).status_code
                if needed == "health" or role in (needed, "admin"):
                    assert status in (200, 400, 409), (path, role)
                else:
                    assert status == (401 if role == "none" else 403), (path, role)
            assert (needed == "health") == path.startswith("/v1/health/")
    assert opened == {"health", "read", "write", "admin"}
    assert refusal(api.get("/openapi.json", headers={"Authorization": ""})) == (
        401,
        "Authorization",
    )
    assert not any(keys[role] in api.process.output() for role in ("read", "write", "admin"))


def test_a_question_is_looked_up_as_it_is_typed_and_not_stored(api):
    text, before = "稻子发生纹枯病该咋治", get(api, "/overview")["stored"]
    *_, found = (get(api, "/questions/lookup", text=f" {text[:n]}", k=3) for n in range(11))
    assert (found["verdict"], len(found["candidates"])) == ("duplicate", 3)
    assert found["answer"] == found["candidates"][0]["answer"] == "打捞菌核，适时晒田。（合成示例）"
    other = get(api, "/questions/lookup", text="拖拉机的补贴怎么申请")
    assert (other["verdict"], other["answer"]) == ("new", None)
    assert get(api, "/overview")["stored"] == before
    deliver(api, question("typed", "福寿螺的卵怎么清除"))
    found = get(api, "/questions/lookup", text="福寿螺的卵怎么清除？")
    assert found["candidates"][0]["question_id"] == "typed"


def test_an_expert_settles_a_similar_match(api):
    texts = ["秧田稻蓟马怎么防治", "稻瘟病的早期症状"]
    deliver(api, *(question(f"near-{n}", text) for n, text in enumerate(texts)))

    def queue():
        rows = (row for page in pages(api, "/questions/review", k=1) for row in page["rows"])
        return [(row["text"], each["text"]) for row in rows for each in row["candidates"]]

    asked, earlier = waiting = next(each for each in queue() if each[0] in texts)
    deliver(api, {"type": "pair", "text_a": asked, "text_b": earlier, "label": 1})
    assert waiting not in queue()
    match = get(api, "/questions/match", question_id=f"near-{texts.index(asked)}")
    assert match["verdict"] == "duplicate"


def test_readings_and_pairs_are_scored_as_stored_ones_are_and_nothing_is_kept(api):
    before = get(api, "/overview")["stored"]
    readings = [SOIL | {"reading_id": "asked"}, {"ph": "acid"}, {"dbh_cm": 24}]
    response = api.post("/scores/readings", json=readings)
    assert refusal(response) == (200, "ph")
    soil, bad, tree = response.json()["results"]
    assert (soil["crops"][0]["crop"], bad) == ("rice", None)
    assert tree["height_low_m"] < tree["height_m"] < tree["height_high_m"]
    pair = {"text_a": "水稻稻瘟病怎么防治？", "text_b": "稻瘟病的防治方法"}
    assert ok(api.post("/scores/pairs", json=pair))["results"][0]["verdict"] == "duplicate"
    assert get(api, "/overview")["stored"] == before
    deliver(api, {"type": "reading", **readings[0]})
    assert same(get(api, "/scores", reading_id="asked"), soil)


def test_measured_trees_adjust_their_plot_for_one_request_only(api):
    def height(*more):
        trees = [{"plot_id": "new", "dbh_cm": 24}, *more]
        return ok(api.post("/scores/readings", json=trees))["results"][0]["height_m"]

    before = height()
    assert (
        height(*({"plot_id": "new", "dbh_cm": 20 + n, "height_m": 21} for n in range(8))) > before
    )
    assert height() == before
    plots = [row for page in pages(api, "/plots", k=4) for row in page["rows"]]
    assert [p["measured_trees"] for p in plots if "sample" in p["plot_id"]] == [20] * 15


def test_a_table_comes_back_with_its_answers(api):
    rows = [["样品", "碱解氮", "有效磷", "pH"], ["=1+1", 140, 15, 5.8], ["b", 85, 22, 77]]
    found = ok(api.post("/scores/table", content=as_text(rows).encode("gb18030")))
    assert found["results"][0]["crops"] and found["results"][1] is None
    assert (found["lines"], found["errors"][0]["index"]) == ([2, 3], 1)
    text = api.post("/scores/table?format=csv", content=as_workbook(soil=rows)).content
    header, first, second = csv.reader(io.StringIO(text.decode("utf-8-sig")))
    assert header[:4] == rows[0] and found["results"][0]["crops"][0]["crop"] in first
    assert found["errors"][0]["message"] in second
    book = api.post("/scores/table?format=xlsx", content=as_text(rows)).content
    assert openpyxl.load_workbook(io.BytesIO(book)).active["A2"].data_type == "s"

    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as large:
        large.writestr("xl/worksheets/sheet1.xml", b" " * 2**26)
    for content in (packed.getvalue(), "ph\n" + "7\n" * (MAX_BATCH + 1)):
        assert refusal(api.post("/scores/table", content=content)) == (413, "body")
    assert refusal(api.post("/scores/table", content=b"\x89PNG\0\0")) == (400, "body")


def test_the_overview_counts_what_is_applied(api):
    before = get(api, "/overview")
    deliver(api, *(click("counted", RAIN, n) for n in range(7)))
    after = eventually(lambda: (found := get(api, "/overview"))["lag"] == 0 and found)
    assert after["applied"] - before["applied"] == 7
    assert after["stored"]["clicks"] - before["stored"]["clicks"] == 7
    assert after["ready"] and after["models"] == ["recommender-1", "crop-2", "height-3"]
    assert len(get(api, "/users/active", k=5)["rows"]) == 5


def test_an_erasure_reaches_clicks_from_a_clock_that_is_ahead(api):
    deliver(api, click("ahead", RAIN, 0, timestamp=time.time() + 8 * 3_600))
    assert refusal(api.delete("/users?user_id=other&user_id=ahead")) == (400, "user_id")
    assert ok(api.delete("/users", params={"user_id": "ahead", "wait": True}))["applied"]
    assert get(api, "/users/clicks", user_id="ahead")["rows"] == []


@pytest.mark.parametrize(
    ("flawed", "field"),
    [(question("cut", "稻瘟病\ud83d"), "text"), ({"type": "reading", "ph": float("nan")}, "ph")],
)
def test_what_is_not_quite_json_spoils_only_its_own_event(api, flawed, field):
    body = json.dumps([click("beside", RAIN, 0), flawed, click("beside", SNOW, 1)], indent=1)
    receipt = ok(api.post("/events?wait=true", content=body.encode("utf-8-sig")))
    assert [(each["index"], each["field"]) for each in receipt["errors"]] == [(1, field)]
    assert get(api, "/users/sequence", user_id="beside")["item_ids"] == [RAIN, SNOW]
    for broken in (body[:-1], body + "]", body[1:-1]):
        assert refusal(api.post("/events", content=broken)) == (400, "body")


def test_a_workbook_with_a_far_stray_cell_is_refused_unread(api):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["A2"], book.active["J1048576"] = "ph", 6.5, "x"
    book.save(file)
    response = api.post("/scores/table", content=file.getvalue())
    assert (response.status_code, "stray cells" in response.text) == (400, True)
