"""One real Kafka and PostgreSQL for the whole run; each test has its own database and topics."""

import logging
import os
import random
import uuid
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings
from psycopg.conninfo import make_conninfo

from agristream import sample
from agristream.services import services
from agristream.settings import Settings
from schemas.topics import COMPACTED_TOPICS
from store.database import connect
from store.schema import migrate
from streams.broker import Broker
from tests.harness import Command, Store, click, deliver, question
from tests.ledger import Ledger
from tests.proxy import Proxy
from tests.secure import add_listeners

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
logging.getLogger("kafka").setLevel(logging.CRITICAL)

# The tests must never touch servers that the person running them has configured.
for name in Settings.model_fields.keys() - {"cache", "maven_url", "device"}:
    os.environ.pop(f"AGRISTREAM_{name.upper()}", None)


@pytest.fixture(scope="session")
def listeners(tmp_path_factory):
    return add_listeners(tmp_path_factory.mktemp("servers"))


@pytest.fixture(scope="session")
def servers(listeners):
    with services(Settings(home=listeners.folder.parent)) as running:
        yield running


@pytest.fixture(scope="session")
def new_database(servers):
    def make(options=""):
        name = f"test_{uuid.uuid4().hex}"
        with connect(servers.database_url) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return make_conninfo(servers.database_url, dbname=name)

    return make


@pytest.fixture
def url(new_database):
    migrate(url := new_database())
    return url


@pytest.fixture
def store(url):
    with connect(url) as connection:
        yield Store(connection)


def new_broker(servers):
    broker = Broker(servers.broker.servers, f"{uuid.uuid4().hex[:8]}.")
    broker.create_topics()
    return broker


@pytest.fixture
def broker(servers):
    return new_broker(servers)


def pointed_at(folder, url, broker):
    return Command(folder, DATABASE_URL=url, KAFKA=broker.servers, TOPIC_PREFIX=broker.prefix)


@pytest.fixture
def command(tmp_path, url, broker):
    """The installed command, pointed at existing servers."""
    with pointed_at(tmp_path, url, broker) as command:
        yield command


@pytest.fixture(scope="session")
def trained(new_database):
    """The name of a database with a small sample, and live models but for questions."""
    from streams import training

    rng = random.Random(0)
    items = sample.catalogue.items(rng)
    migrate(url := new_database())
    with connect(url) as connection:
        (store := Store(connection)).replay(
            items
            + sample.catalogue.clicks(rng, items, 200)
            + sample.questions.answered()
            + sample.fields.soils(rng, 300)
            + sample.fields.trees(rng, 300)
        )
        for name in ("recommender", "crop", "height"):
            assert training.train(connection, name, "default", "auto", lambda *_: None).live
        for result in COMPACTED_TOPICS:
            store.export(result)
        return connection.info.dbname


@pytest.fixture(scope="module")
def api(tmp_path_factory, servers, new_database, trained):
    """A client of `serve`, beside a worker, on a copy of that."""
    url = new_database(f"TEMPLATE {trained}")
    with (
        pointed_at(tmp_path_factory.mktemp("api"), url, new_broker(servers)) as command,
        connect(url) as connection,
    ):
        worker, client = command.start("worker"), command.serve()
        client.command, client.store = command, Store(connection)
        first = {"type": "reading", "reading_id": "first", "ph": 7, "dbh_cm": 20}
        deliver(client, click("first", "sample-item-1", 0), question("first", "米价"), first)
        yield client
        assert "Traceback" not in client.process.output() + worker.output()


@pytest.fixture
def alone(tmp_path):
    """The installed command, in a new home of its own, where `up` trains nothing."""
    with Command(tmp_path, SCHEDULE="off") as command:
        yield command


@pytest.fixture
def ledger(broker, url, new_database):
    with closing(Ledger(broker, url, new_database)) as ledger:
        yield ledger


@pytest.fixture
def proxy(url, command):
    """`command` reaches PostgreSQL through it."""
    with closing(Proxy(url)) as proxy:
        command.env["AGRISTREAM_DATABASE_URL"] = proxy.url
        yield proxy
