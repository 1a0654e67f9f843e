"""The configuration, the alerts and the dashboards, against a real Prometheus."""

import math
import random
import re
import subprocess
import time

import httpx
import pytest
import yaml

from agristream import sample
from tests.harness import bearer, click, eventually, ok, question
from tests.prometheus import CONFIGURATION, PANELS, ROOT, RULES, program, prometheus


@pytest.mark.parametrize("task", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(task):
    command = [program("promtool"), *task.split()]
    done = subprocess.run(command, cwd=CONFIGURATION, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_is_tested_and_says_what_to_do():
    tested = re.findall(r'alertname="(\w+)"', (CONFIGURATION / "alerts_test.yml").read_text())
    assert {rule["alert"] for rule in RULES} == set(tested)
    assert all(rule["annotations"].keys() == {"summary", "action"} for rule in RULES)


def test_each_panel_uses_the_provisioned_data_source():
    provisioned = yaml.safe_load((ROOT / "infra/grafana/datasources/prometheus.yml").read_text())
    assert {each["datasource"]["uid"] for each in PANELS} == {provisioned["datasources"][0]["uid"]}


def use(api):
    """What the demo lacks: requests, a bad event, and outcomes that its models have not learned."""
    rng = random.Random(1)
    readings = sample.fields.soils(rng, 60) + sample.fields.trees(rng, 60)
    events = [each | {"reading_id": f"new-{n}"} for n, each in enumerate(readings)]
    listed = ok(api.get("/recommendations", params={"user_id": "sample-visitor"}))
    followed = click("sample-visitor", listed["items"][0]["item_id"], 0)
    followed |= {"timestamp": time.time(), "recommendation_id": listed["recommendation_id"]}
    ok(api.post("/events", json=[*events, followed, question("new", "水稻怎么施肥")]))
    assert api.get("/nowhere").status_code == 404


@pytest.mark.timeout(900)
def test_prometheus_scrapes_the_demo_and_every_query_has_an_answer(alone, tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus"), alone.home) as ask:
        demo = alone.start("demo")
        eventually(lambda: "Running until" in demo.output() or demo.poll(), 600)
        assert demo.poll() is None, demo.output()
        (keys,) = alone.rows("keys", "--json")
        options = {"base_url": f"{keys['address']}/v1", "headers": bearer(keys["admin"])}

        def values(query):
            found = ask("query", query=query.replace("$__rate_interval", "10m"))["result"]
            return [value for each in found if math.isfinite(value := float(each["value"][1]))]

        with httpx.Client(**options, timeout=60, trust_env=False) as api:
            use(api)
            eventually(lambda: values("agristream_live_outcomes") == [60, 60], 180)
            eventually(
                lambda: api.get("/key") and values("rate(agristream_http_requests_total[1m]) > 0")
            )

        queries = [target["expr"] for panel in PANELS for target in panel["targets"]]
        assert [query for query in queries if not values(query)] == []

        # A misspelt name or label would keep an alert silent, so each selector must find a series.
        for rule in RULES:
            values(rule["expr"])
            for selector in re.findall(r"\b(?:agristream_\w+|up)\b(?:\{.*?\})?", rule["expr"]):
                assert values(selector.replace('"5.."', '"4.."')), selector
        loaded = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        assert [rule["health"] for rule in loaded] == ["ok"] * len(RULES)
        assert [rule["name"] for rule in loaded if rule["state"] == "firing"] == []

        assert len(values("sum by (model) (agristream_trainings_total) > 0")) == 4
        assert values('agristream_click_through_ratio{arm="live"}') == [1]
        assert len(values("agristream_result_delay_seconds_count > 0")) == 3
        assert len(values("agristream_inference_seconds_count > 0")) == 4
        assert values("agristream_index_vectors > 0")
        assert values("count({job='agristream'})")[0] < 600

        manual = (ROOT / "docs" / "monitoring.md").read_text()
        names = [name for name in ask("metadata") if name.startswith("agristream_")]
        assert [
            name for name in names if f"`{name.removeprefix('agristream_')}" not in manual
        ] == []
        assert alone.stop(demo) == 0
