"""Finds PostgreSQL and Kafka: those that the settings name, or else the home's own."""

import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agristream.local.kafka import Kafka
from agristream.local.postgres import Postgres
from agristream.settings import Settings
from agristream.terminal import progress, say
from schemas.errors import ServiceError
from schemas.salvage import look_for_users
from store.database import Connection, connect
from store.pulse import pulse
from store.schema import migrate
from streams.security import Security

if TYPE_CHECKING:
    from streams.broker import Broker

_GRACE_SECONDS = 3  # for a `services` that was started at the same moment


@contextmanager
def database_url(settings: Settings) -> Iterator[str]:
    """Of a database whose schema is up to date. The home's runs for as long as this is held."""
    # Whatever may store a dead letter comes this way, and an erasure must find those of feeds too.
    look_for_users(settings.mapping.user_paths())
    with ExitStack() as stack:
        if (url := settings.database_url) is None:
            postgres = Postgres(settings.home)
            stack.enter_context(postgres.using())
            postgres.start()
            url = postgres.url
        stack.enter_context(pulse(url))
        migrate(url)
        yield url


@contextmanager
def database(settings: Settings) -> Iterator[Connection]:
    with database_url(settings) as url, connect(url) as connection:
        yield connection


def running_database_url(settings: Settings) -> str:
    postgres = Postgres(settings.home)
    if settings.database_url is None and not postgres.running:
        raise ServiceError("this home's PostgreSQL is not running")
    return settings.database_url or postgres.url


def running_broker(settings: Settings) -> Broker:
    from streams.broker import Broker  # kafka-python is slow to import, and most commands need none

    kafka = Kafka(settings.home)
    if settings.kafka is None and not kafka.listens():
        raise ServiceError(
            "this home's Kafka is not running: start `agristream services` or `agristream up`, "
            "or name a broker in AGRISTREAM_KAFKA"
        )
    servers = settings.kafka or kafka.address
    return Broker(servers, settings.topic_prefix, _security(settings), settings.mapping)


def _security(settings: Settings) -> Security:
    tls = None
    if "SSL" in settings.kafka_protocol:
        files = "AGRISTREAM_KAFKA_CA_FILE"
        try:
            tls = ssl.create_default_context(cafile=settings.kafka_ca_file)
            # Python 3.13 would refuse many a cluster's own authority, which Java accepts.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if settings.kafka_cert_file:
                files = "AGRISTREAM_KAFKA_CERT_FILE, _KEY_FILE and _KEY_PASSWORD"
                password = settings.kafka_key_password or ""  # with None, OpenSSL would prompt
                tls.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password)
        except OSError as error:
            raise ServiceError(f"cannot use {files} as PEM: {error}") from None
    mechanism = settings.kafka_sasl_mechanism if "SASL" in settings.kafka_protocol else None
    return Security(tls, mechanism, settings.kafka_username, settings.kafka_password)


def broker(settings: Settings) -> Broker:
    """With its topics made. The home's is not started, but waited for if it is being started."""
    if settings.kafka is None and not (kafka := Kafka(settings.home)).listens():
        deadline = time.monotonic() + _GRACE_SECONDS
        with progress("Waiting for Kafka"):
            while not kafka.listens() and (kafka.wanted or time.monotonic() < deadline):
                time.sleep(0.1)
    found = running_broker(settings)
    found.create_topics()
    return found


@dataclass(frozen=True)
class Services:
    settings: Settings
    database_url: str
    broker: Broker

    def revive(self) -> None:
        """Start again a local server that has died."""
        settings = self.settings
        if settings.database_url is None and not (postgres := Postgres(settings.home)).running:
            say("PostgreSQL has stopped; starting it again")
            postgres.start()
        if settings.kafka is None and not (kafka := Kafka(settings.home)).running:
            say("Kafka has stopped; starting it again")
            kafka.start(settings.cache, settings.maven_url)


@contextmanager
def services(settings: Settings) -> Iterator[Services]:
    with ExitStack() as stack:
        kafka = Kafka(settings.home)
        if settings.kafka is None:
            stack.enter_context(kafka.using())
        say("Starting the services")
        url = stack.enter_context(database_url(settings))
        if settings.kafka is None:
            kafka.start(settings.cache, settings.maven_url)
        found = broker(settings)
        say(f"Services are up: Kafka at {found.servers}, home {settings.home}")
        yield Services(settings, url, found)
