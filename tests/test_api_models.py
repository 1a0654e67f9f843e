"""Switching models over HTTP, while they serve."""

import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
import safetensors.numpy

from store import registry
from tests.harness import ok, refusal, same

ASKED = {
    "stored": ("GET", "/recommendations?user_id=sample-user-3", None),
    "computed": ("GET", "/recommendations?user_id=sample-user-3&k=12", None),
    "guest": ("GET", "/recommendations?viewed=sample-item-190&category=Cryosphere", None),
    "heights": ("POST", "/scores/readings", [{"dbh_cm": 10 + n} for n in range(10)]),
}


def altered(connection, version):
    """Another version, whose answers differ."""
    name, spec, weights = registry.artifact(connection, version)
    arrays = safetensors.numpy.load(weights)
    changed = arrays | {
        key: 0.9 * arrays[key] for key in arrays if key.endswith(("weight", "plain"))
    }
    report = msgspec.structs.replace(registry.find(connection, version).report, passed=False)
    return registry.add(connection, name, "default", report, spec, safetensors.numpy.save(changed))


@pytest.fixture(scope="module")
def pairs(api):
    return [(each, altered(api.store.connection, each)) for each in ("recommender-1", "height-3")]


def switch(api, action, **params):
    return api.post(f"/models/{action}", params=params)


def answer(api, name):
    """The versions that it names, and its numbers."""
    method, path, body = ASKED[name]
    found = ok(api.request(method, path, json=body))
    if body:
        (version,) = {each["height_model_version"] for each in found["results"]}
        return version, [each["height_m"] for each in found["results"]]
    assert found["recommendation_id"].startswith(found["model_version"])
    return found["model_version"], [each["score"] for each in found["items"]]


def test_100_swaps_under_load_fail_no_request_and_mix_no_versions(api, pairs):
    expected = {}
    for versions, names in zip(pairs, (list(ASKED)[:3], ["heights"]), strict=True):
        for version in versions:
            ok(switch(api, "promote", version=version))
            expected |= {(name, version): answer(api, name)[1] for name in names}
        assert not any(same(*(expected[name, each] for each in versions)) for name in names)
    done = threading.Event()

    def keep_asking(name):
        seen = set()
        while not done.wait(0.02):
            version, numbers = answer(api, name)
            assert same(numbers, expected[name, version])
            seen.add((name, version))
        return seen

    with ThreadPoolExecutor(8) as threads:
        askers = [threads.submit(keep_asking, name) for name in [*ASKED] * 2]
        try:
            for swap in range(100):
                version = pairs[swap % 2][swap // 2 % 2]
                assert ok(switch(api, "promote", version=version))["version"] == version
                assert answer(api, "heights" if swap % 2 else "stored")[0] == version
        finally:
            done.set()
    assert set().union(*(each.result() for each in askers)) == expected.keys()


def test_a_rollback_pins_what_served_before(api, pairs):
    for version in pairs[0]:
        ok(switch(api, "promote", version=version))
    assert ok(switch(api, "rollback", name="recommender"))["version"] == "recommender-1"
    first = ok(api.get("/models"))["rows"][0]
    assert first["live"] and first["pinned"] and first["report"]["passed"]
    assert not ok(switch(api, "pin", name="recommender", pinned=False))["pinned"]
    (run,) = ok(api.get("/models/runs?name=crop"))["rows"]
    assert (run["version"], run["outcome"]) == ("crop-2", "promoted")

    assert refusal(switch(api, "promote", version="crop-99")) == (404, "version")
    assert refusal(switch(api, "rollback", name="wheat")) == (400, "name")
    assert refusal(switch(api, "rollback", name="questions")) == (409, None)


def test_a_split_gives_each_user_one_version_whether_stored_or_computed(api, pairs):
    def versions(k):
        asked = (f"/recommendations?user_id=sample-user-{n}&k={k}" for n in range(30))
        return [ok(api.get(path))["model_version"] for path in asked]

    control, trial = pairs[0]
    ok(switch(api, "promote", version=control))
    assert ok(switch(api, "split", version=trial))["share"] == 0.5
    at_once = versions(10)
    api.command.wait_until_idle()
    assert at_once == versions(10) == versions(11) and set(at_once) == {control, trial}
    assert ok(api.get("/models/quality"))["split"]["trial"]["version"] == trial
    assert ok(api.delete("/models/split"))["trial"] is None
    assert set(versions(10)) == {control}


def test_a_version_that_cannot_be_loaded_changes_nothing(api):
    connection = api.store.connection
    report = registry.find(connection, "crop-2").report
    broken = registry.add(connection, "crop", "default", report, b"{}", b"")
    assert refusal(switch(api, "promote", version=broken)) == (409, None)
    (score,) = ok(api.post("/scores/readings", json={"ph": 6}))["results"]
    assert score["crop_model_version"] == "crop-2"
