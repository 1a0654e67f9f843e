"""TLS and SASL through every client, and secrets that stay secret."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from tests.harness import Command, click, troubles
from tests.secure import KEY_PASSWORD, PASSWORD, USER

LOGIN = {"USERNAME": USER, "PASSWORD": PASSWORD}
TRUST = {"CA_FILE": "ca.pem"}
CERTIFICATE = {"CERT_FILE": "client.pem", "KEY_FILE": "client.key", "KEY_PASSWORD": KEY_PASSWORD}


def environment(listeners, listener, settings):
    return {"KAFKA": listeners.addresses[listener]} | {
        f"KAFKA_{name}": str(listeners.folder / value) if name.endswith("_FILE") else value
        for name, value in settings.items()
    }


@pytest.mark.parametrize(
    ("listener", "settings"),
    [
        ("SASL_SSL", LOGIN | TRUST | {"SASL_MECHANISM": "scram-sha-512"}),
        ("SASL_PLAINTEXT", LOGIN | {"SECURITY_PROTOCOL": "SASL_PLAINTEXT"}),
        ("SSL", TRUST | CERTIFICATE),
    ],
)
def test_every_client_uses_the_settings(command, broker, listeners, listener, settings):
    with closing(KafkaAdminClient(**broker.options)) as admin:
        credential = UserScramCredentialUpsertion(USER, ScramMechanism.SCRAM_SHA_512, PASSWORD)
        admin.alter_user_scram_credentials([credential])
    command.env |= {
        f"AGRISTREAM_{name}": value
        for name, value in environment(listeners, listener, settings).items()
    }
    worker = command.start("worker")
    command("send", command.log([click("u", "x", 0)]))
    command.wait_until_idle()
    assert "1 events recorded" in command("record", "log.jsonl").stderr
    assert [record.key for record in broker.read(["recommendations"])] == [b"u"]
    assert (command.stop(worker, seconds=10), troubles(worker)) == (0, [])


def test_a_refusal_names_its_cause_and_no_secret(tmp_path, url, listeners):
    cases = [
        ("SASL_SSL", TRUST | LOGIN | {"PASSWORD": "wrong-s3cret"}, "worker", "Authentication"),
        ("SASL_SSL", LOGIN, "worker", "certificate is refused"),
        ("SASL_PLAINTEXT", LOGIN, "status", "does it speak SASL_SSL?"),
        ("SASL_SSL", {}, "status", "does it speak PLAINTEXT?"),
        ("SSL", TRUST, "worker", "AGRISTREAM_KAFKA_CERT_FILE"),
        ("SASL_SSL", TRUST | LOGIN | {"SASL_MECHANISM": "SCRAM-SHA-256"}, "worker", "Unsupported"),
        ("SSL", TRUST | CERTIFICATE | {"KEY_PASSWORD": "wrong-s3cret"}, "worker", "_KEY_PASSWORD"),
        ("SSL", {"CA_FILE": "port"}, "worker", "CA_FILE as PEM"),
        ("PLAINTEXT", LOGIN | {"SECURITY_PROTOCOL": "plaintext"}, "worker", "would ignore"),
        ("SASL_SSL", {"PASSWORD": PASSWORD}, "worker", "needs AGRISTREAM_KAFKA_USERNAME"),
    ]

    def refusal(case):
        listener, settings, name, cause = case
        with Command(
            tmp_path, DATABASE_URL=url, **environment(listeners, listener, settings)
        ) as run:
            done = run(name, status=int(name == "worker"))
        said = (done.stdout + done.stderr).splitlines()
        (line,) = (each for each in said if "Metrics are at" not in each)
        assert cause in line
        assert "s3cret" not in line

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(refusal, cases))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"DATABASE_URL": "postgresql://u:secret@127.0.0.1:1/db"}, "cannot reach PostgreSQL"),
        ({"DATABASE_URL": "mysql u:secret"}, "AGRISTREAM_DATABASE_URL"),
        ({"DATABASE_URL": "postgresql://u:x@secret@127.0.0.1:1/db"}, "%40"),
        ({"DATABASE_URL": "postgresql://127.0.0.1:secret/x@127.0.0.1:1/db"}, "%2F"),
        ({"DATABASE_URL": "postgresql://u:secret%@127.0.0.1:1/db"}, "%25"),
        ({"KAFKA": "u:secret@127.0.0.1:1"}, "AGRISTREAM_KAFKA_USERNAME"),
        ({"KAFKA_USERNAME": "u", "KAFKA_PASSWORD": "secret"}, "named in AGRISTREAM_KAFKA"),
        ({"KAFKA": "127.0.0.1:1/"}, "host:port"),
        ({"KAFKA": "127.0.0.1:99999"}, "host:port"),
        ({"DEVICE": "tpu"}, "AGRISTREAM_DEVICE"),
        ({"RETENTION_DAYS": "30d"}, "AGRISTREAM_RETENTION_DAYS: give a number"),
    ],
)
def test_a_wrong_setting_is_one_line_without_the_password(tmp_path, settings, message):
    (line,) = Command(tmp_path, **settings)("export", "clicks", status=1).stderr.splitlines()
    assert message in line
    assert "secret" not in line


def test_a_worker_does_not_wait_for_a_database_that_refuses_its_password(tmp_path, url):
    done = Command(tmp_path, DATABASE_URL=f"{url} password=secret")("worker", status=1)
    assert "password authentication failed" in done.stderr
    assert "secret" not in done.stderr
