"""Schemathesis makes requests from the OpenAPI document, and checks the answers against it."""

import subprocess
import sys
from pathlib import Path

from tests.harness import ok

# A schema cannot say all that an event or a filter must obey, so a request may fit and be refused.
SETTINGS = """
[checks]
positive_data_acceptance.enabled = false
[parameters]
wait = "false"
# These take null for a field that is left out, and answer for a batch's good events.
[[operations]]
include-path = ["/v1/events", "/v1/scores/readings", "/v1/scores/pairs"]
checks.negative_data_rejection.enabled = false
"""


def test_no_request_fails_and_every_answer_is_as_documented(api, tmp_path):
    (tmp_path / "openapi.json").write_bytes(api.get("/openapi.json").content)
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    done = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", "openapi.json", "--url", api.keys["address"], "--no-color"),
            *("--header", f"Authorization: Bearer {api.keys['admin']}"),
            *("--phases", "coverage,fuzzing", "--max-examples", "15", "--seed", "0"),
            *("--generation-database", "none", "--suppress-health-check", "all"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    operations = sum(map(len, ok(api.get("/openapi.json"))["paths"].values()))
    assert f"Tested: {operations}" in done.stdout
