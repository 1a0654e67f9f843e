"""docker-compose.yml, as far as it can be tried with no Docker engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import httpx
import pytest
import yaml
from psycopg.conninfo import conninfo_to_dict

from agristream.local import kafka, postgres
from agristream.settings import Settings
from tests.compose import PATH, ROOT, Host, checkout, make_env, services
from tests.harness import bearer, click, eventually, ok

OURS = ("worker", "api", "scheduler", "cli")
MANUAL = (ROOT / "docs" / "deployment.md").read_text()

# Stands in for `docker compose run` of the service `cli`.
DOCKER = """#!{python}
import os, sys
assert sys.argv[1:7] == ["compose", "run", "--rm", "--no-deps", "-T", "cli"], sys.argv
assert os.path.exists("docker-compose.yml")
assert os.environ["CLI_USER"] == f"{{os.getuid()}}:{{os.getgid()}}"
os.chdir(os.environ["CLI_FOLDER"])
os.execvpe({entrypoint!r}[0], {entrypoint!r} + sys.argv[7:], {environment!r})
"""


@pytest.fixture
def folder(tmp_path):
    return checkout(tmp_path)


@pytest.fixture
def declared(folder):
    return services(make_env(folder)[0])


def test_secrets_are_new_private_unprinted_and_never_replaced(folder, tmp_path_factory):
    (folder / ".env").write_text("API_PORT=8001\nGRAFANA_SECRET_KEY=\nGRAFANA_PASSWORD='our own'")
    first, said = make_env(folder)
    assert (folder / ".env").stat().st_mode & 0o777 == 0o600
    assert (first.pop("API_PORT"), first.pop("GRAFANA_PASSWORD")) == ("8001", "our own")
    assert all(re.fullmatch("[0-9a-f]{48}", each) and each not in said for each in first.values())
    written = (folder / ".env").read_bytes()
    make_env(folder)
    assert (folder / ".env").read_bytes() == written

    other, _ = make_env(checkout(tmp_path_factory.mktemp("other")))
    assert len({*first.values(), *other.values()}) == len(first) + len(other)
    assert other.keys() == {*re.findall(r"\{(\w+):\?", (ROOT / "docker-compose.yml").read_text())}
    assert {".env", "settings.env"} <= {*(ROOT / ".gitignore").read_text().split()}


def test_services_are_pinned_checked_private_and_keep_their_data(declared):
    for name, service in declared.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert name == "cli" or (service["healthcheck"]["test"] and service["restart"] != "no")
        for variable, value in service.get("environment", {}).items():
            if re.search("PASSWORD|_KEY", variable):
                assert re.fullmatch("[0-9a-f]{48}", value), f"{variable} is not generated"
            if variable.startswith("AGRISTREAM_"):
                assert variable.removeprefix("AGRISTREAM_").lower() in Settings.model_fields
        if name in OURS:
            assert service["pull_policy"] == "never" and service["read_only"]
        else:
            assert re.search(r":v?\d+\.\d+", service["image"])
            assert any(each.startswith(f"{name}:/") for each in service["volumes"])
    assert not declared["worker"].keys() & {"ports", "container_name", "volumes"}  # it scales
    assert re.findall("(?m)^USER (.*)", (ROOT / "infra/Dockerfile").read_text()) == ["10001:10001"]


def test_the_servers_have_the_settings_that_the_fault_tests_ran_with(declared):
    tested = dict(re.findall(r"(?m)^([\w.]+)=([^{\n]*)$", kafka._PROPERTIES))
    given = declared["kafka"]["environment"]
    assert tested["log.flush.interval.messages"] == "1"
    assert {name: given.get(f"KAFKA_{name.upper().replace('.', '_')}") for name in tested} == tested
    options = {f"--{name}={value}" for name, value in postgres._SETTINGS.items()}
    addresses = {"--listen_addresses=127.0.0.1", "--unix_socket_directories="}
    assert {*declared["postgres"]["command"][1:]} == options - addresses


def test_prometheus_and_grafana_look_where_the_services_are(declared):
    (job,) = yaml.safe_load((ROOT / "infra/prometheus/prometheus.yml").read_text())[
        "scrape_configs"
    ]
    (found,) = job["dns_sd_configs"]
    assert {*found["names"]} == {*OURS} - {"cli"}
    for name in found["names"]:
        assert declared[name]["environment"]["AGRISTREAM_METRICS_PORT"] == str(found["port"])
        assert declared[name]["environment"]["AGRISTREAM_METRICS_HOST"] == "0.0.0.0"
    source, mounted, _ = declared["grafana"]["volumes"][0].split(":")
    assert (
        "url: http://prometheus:9090" in (ROOT / source / "datasources/prometheus.yml").read_text()
    )
    assert f"path: {mounted}/dashboards" in (ROOT / source / "dashboards/provider.yml").read_text()


def test_compose_itself_reads_the_files_as_these_tests_do(folder):
    def config(status=0):
        env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        command = [*program, "--profile=cli", "config", "--format=json"]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout)["services"]

    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]):
            version = subprocess.run([*program, "version", "--short"], capture_output=True).stdout
            if version.strip() == b"dev" or [*map(int, re.findall(rb"\d+", version))] >= [2, 24]:
                break
    else:
        pytest.skip("no Docker Compose 2.24 or later; the standalone docker-compose will do")
    assert "run infra/make_env.sh" in config(status=1)
    ours, theirs = services(make_env(folder)[0]), config()
    assert ours.keys() == theirs.keys()
    for name, service in ours.items():
        for key in ("image", "command", "environment"):
            assert service.get(key) == theirs[name].get(key)

    (folder / "settings.env").write_text("AGRISTREAM_SCHEDULE=0 4 * * *\n")
    with (folder / ".env").open("a") as file:
        print("WORKERS=5", re.search(r"COMPOSE_FILE=[^`\s]+", MANUAL)[0], sep="\n", file=file)
    changed = config()
    assert changed["worker"]["deploy"]["replicas"] == 5
    for name in OURS:
        added = {"AGRISTREAM_DEVICE": "cuda", "AGRISTREAM_SCHEDULE": "0 4 * * *"}
        assert changed[name]["environment"] == ours[name]["environment"] | added
        assert changed[name]["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"]


@pytest.fixture(scope="module")
def host(tmp_path_factory, new_database):
    """The file's own Kafka and roles, on an empty database of the tests' PostgreSQL."""
    folder = checkout(tmp_path_factory.mktemp("compose"))
    database = conninfo_to_dict(new_database())
    variables = make_env(folder)[0] | {"POSTGRES_PASSWORD": database["password"]}
    with Host(folder, variables, "{host}:{port}/{dbname}".format(**database)) as host:
        assert all(host.sickness(name) for name in ("kafka", "worker-1", "api", "scheduler"))
        host.kafka = host.start_kafka(Settings())
        host.wait_until_healthy(host.kafka)
        workers = [f"worker-{n + 1}" for n in range(host.services["worker"]["deploy"]["replicas"])]
        host.roles = [host.start(name) for name in (*workers, "api", "scheduler")]
        host.wait_until_healthy(*host.roles)
        host.api = host.enter_context(
            httpx.Client(
                base_url=f"http://127.0.0.1:{host.port(8000)}/v1",
                headers=bearer(variables["AGRISTREAM_ADMIN_KEY"]),
                timeout=60,
                trust_env=False,
            )
        )
        yield host
        assert not any("Traceback" in role.output() for role in host.roles)


def sequence(host, user):
    return host.api.get("/users/sequence", params={"user_id": user}).json().get("item_ids")


def test_the_manuals_commands_work_on_the_callers_files(host, tmp_path):
    (work := tmp_path / "my data: 2026").mkdir()
    (work / "items.csv").write_text("item_id,title\nrain,Rainfall\nsoil,Soil map\n")
    (work / "clicks.jsonl").write_text(json.dumps(click("some-user", "rain", 0)))
    (docker := tmp_path / "docker").write_text(
        DOCKER.format(
            python=sys.executable,
            entrypoint=host.services["cli"]["entrypoint"],
            environment=host.environment("cli"),
        )
    )
    docker.chmod(0o755)
    (wrapper := tmp_path / "agri").symlink_to(host.folder / "infra/agristream")
    printed = {}
    for line in re.findall("(?m)^agri (.*)", MANUAL):
        arguments = shlex.split(line, comments=True)
        env = {"PATH": f"{tmp_path}{os.pathsep}{PATH}"}
        done = subprocess.run([wrapper, *arguments], cwd=work, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr
        printed[arguments[0]] = done.stdout.decode()
        eventually(lambda: not ok(host.api.get("/overview"))["lag"])
    assert sequence(host, "some-user") == ["rain"]
    assert printed["status"].startswith("ready")
    assert json.loads(printed["recommend"])["items"][0]["item_id"] == "soil"
    assert host.api.headers["Authorization"].split()[1] in printed["keys"]
    assert str(host.api.base_url).removesuffix("/v1/") in printed["keys"]
    assert (work / "backup.zip").stat().st_size
    assert "<html" in host.api.get(host.api.base_url.join("/")).text
    assert host.api.get("/overview", headers=bearer("wrong")).status_code == 401


def test_a_producer_on_the_host_reaches_the_published_listener(host, alone):
    alone.env["AGRISTREAM_KAFKA"] = f"127.0.0.1:{host.port(9092)}"
    alone("send", alone.log([click("outside", "rain", 0)]))
    eventually(lambda: sequence(host, "outside") == ["rain"])


def test_health_follows_a_killed_broker_and_roles_stop_within_their_grace(host):
    ok(host.api.post("/events", json=click("durable", "rain", 0)))
    host.kafka.kill()
    assert "cannot use kafka" in eventually(lambda: host.sickness("worker-1"))
    assert "Kafka" in eventually(lambda: host.sickness("api"))
    assert host.sickness("kafka") and not host.sickness("scheduler")  # which needs no broker

    host.wait_until_healthy(host.start_kafka(Settings()), *host.roles)
    eventually(lambda: host.api.post("/events", json=click("durable", "soil", 1)).is_success)
    eventually(lambda: sequence(host, "durable") == ["rain", "soil"], 120)
    eventually(lambda: not any(map(ok(host.api.get("/overview")).get, ("backlog", "outbox"))))

    grace = int(host.services["worker"]["stop_grace_period"].removesuffix("s"))
    for role in host.roles:
        role.terminate()
    assert [role.wait(grace) for role in host.roles] == [0] * len(host.roles)
