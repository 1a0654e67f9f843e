"""A real Prometheus with the project's configuration, and a look at one process's metrics."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import eventually

ROOT = Path(__file__).parents[1]
CONFIGURATION = ROOT / "infra" / "prometheus"
RULES = [
    rule
    for group in yaml.safe_load((CONFIGURATION / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
]
PANELS = [
    panel
    for path in sorted(ROOT.glob("infra/grafana/dashboards/*.json"))
    for panel in json.loads(path.read_text())["panels"]
    if panel["type"] != "row"
]


def program(name):
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    return shutil.which(name, path=path) or pytest.skip(f"no {name}: see infra/get_prometheus.sh")


def address(process):
    """Of its metrics, as it announces it."""
    return eventually(lambda: re.search(r"http://\S+/metrics", process.output()))[0]


def scrape(url):
    """By name and labels, as in `lag_events{topic=t}`."""
    return {
        sample.name.removeprefix("agristream_")
        + "{"
        + ",".join(f"{name}={value}" for name, value in sorted(sample.labels.items()))
        + "}": sample.value
        for family in text_string_to_metric_families(httpx.get(url, trust_env=False).text)
        for sample in family.samples
    }


@contextmanager
def prometheus(folder, home):
    """It finds the home's processes in the manual's way. Yields a function that calls its API."""
    (snippet,) = re.findall("(?s)```yaml(.*?)```", (ROOT / "docs" / "monitoring.md").read_text())
    settings = yaml.safe_load(snippet.replace("/path/to/home", str(home)))
    settings["global"] = {"scrape_interval": "2s", "evaluation_interval": "2s"}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    shutil.copy(CONFIGURATION / "alerts.yml", folder)
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = [program("prometheus"), *options, "--web.listen-address=127.0.0.1:0"]
    with (
        (log := folder / "prometheus.log").open("wb") as file,
        subprocess.Popen(command, cwd=folder, stderr=file) as server,
    ):
        try:
            eventually(lambda: "ready to receive" in log.read_text() or server.poll())
            assert server.poll() is None, log.read_text()
            (listening,) = re.findall(r'"Listening on".* address=(\S+)', log.read_text())

            def ask(path, **parameters):
                url = f"http://{listening}/api/v1/{path}"
                answer = httpx.get(url, params=parameters, trust_env=False).json()
                assert answer["status"] == "success", (parameters, answer)
                return answer["data"]

            yield ask
        finally:
            server.kill()
