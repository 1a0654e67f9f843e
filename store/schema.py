"""The schema's revision, and moving it with Alembic."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from schemas.errors import ServiceError
from store.database import Connection, connect, lock_number, value

_MIGRATIONS = Path(__file__).with_name("migrations")
REVISIONS = sorted(path.name.split("_")[0] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))


def schema_revision(connection: Connection) -> str | None:
    if value(connection, "SELECT to_regclass('alembic_version')") is None:
        return None
    revision: str | None = value(connection, "SELECT version_num FROM alembic_version")
    return revision


def incarnation(connection: Connection) -> str:
    """Changes whenever the data may have gone back in time: by a restore, or a server's failover.

    It locks the table that `restore` takes first, so it holds until the transaction ends.
    """
    query = "SELECT (pg_postmaster_start_time(), pg_relation_filenode('alembic_version'))::text"
    found = value(connection, f"{query} FROM alembic_version")
    if found is None:
        raise ServiceError("the database is being restored")
    return str(found)


def migrate(url: str) -> None:
    """Bring the schema up to date, in one transaction. Any number of processes may try at once."""
    with connect(url) as connection:
        revision = schema_revision(connection)
        if revision == REVISIONS[-1]:
            return
        if revision is not None and revision not in REVISIONS:
            raise ServiceError(f"the database has schema {revision}: it needs a newer agristream")
        if (encoding := value(connection, "SHOW server_encoding")) != "UTF8":
            raise ServiceError(f"the database's encoding is {encoding}: create one with UTF8")
        with migrating(connection) as move_to:
            if value(connection, "SELECT to_regnamespace('agristream')") is None:
                connection.execute("CREATE SCHEMA agristream")
            move_to(REVISIONS[-1])


@contextmanager
def migrating(connection: Connection) -> Iterator[Callable[[str], None]]:
    """A transaction, and a function that moves to a revision in it. Close the connection after."""
    import sqlalchemy  # slow to import, and seldom needed
    from alembic import command, config

    def move_to(revision: str) -> None:
        forward = revision >= (schema_revision(connection) or "")
        (command.upgrade if forward else command.downgrade)(settings, revision)

    connection.execute("SELECT pg_advisory_lock(%s)", [lock_number("migrations")])
    connection.autocommit = False
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: connection)
    try:
        with engine.begin() as transaction:
            settings = config.Config(attributes={"connection": transaction})
            settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            yield move_to
    except sqlalchemy.exc.DBAPIError as error:
        raise error.orig or error from None
