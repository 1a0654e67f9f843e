"""The whole store as one zip file: a manifest, and each table as PostgreSQL's COPY text.

The bundled pg_dump cannot speak TLS, and writes what older servers refuse, so it is not used.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Literal
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec
from psycopg.sql import SQL, Composable, Identifier

from schemas.errors import FileError, ServiceError
from store.database import Busy, Connection, column, limit_waiting, snapshot, value
from store.schema import REVISIONS, migrating, schema_revision

Progress = Callable[[int], None]  # is told of bytes

_MANIFEST = "manifest.json"
_CHUNK = 2**20
_LOCK_SECONDS = 10
_NO_CONTENT = {"offsets", "runs"}  # which an idle worker and scheduler fill


class Manifest(msgspec.Struct):
    format: Literal["agristream backup"]
    schema: str
    tables: dict[str, list[str]]  # with their columns
    sequences: dict[str, int]


def write(connection: Connection, file: IO[bytes], progress: Progress) -> None:
    """From one snapshot, so workers may go on."""
    with snapshot(connection), ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        connection.execute("LOCK alembic_version IN ACCESS SHARE MODE")  # no restore meanwhile
        manifest = Manifest(
            "agristream backup",
            schema_revision(connection) or "",
            _tables(connection),
            _sequences(connection),
        )
        archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
        for table, columns in manifest.tables.items():
            with (
                connection.cursor().copy(_copy(table, columns) + SQL(" TO STDOUT")) as rows,
                archive.open(f"{table}.tsv", "w", force_zip64=True) as member,
            ):
                for chunk in _chunks(rows):
                    progress(member.write(chunk))


@contextmanager
def restoring(
    connection: Connection, archive: ZipFile, overwrite: bool, progress: Progress
) -> Iterator[None]:
    """Replace the store in a transaction that ends with this block. Erasures are kept."""
    manifest = _manifest(archive)
    with migrating(connection) as move_to:
        tables = _tables(connection)
        limit_waiting(connection, _LOCK_SECONDS)
        try:  # the first waits for open batches, and holds back others
            connection.execute(SQL("LOCK alembic_version, {}").format(_names(tables)))
        except Busy:
            raise ServiceError(
                "the database is still being read, as by an export, a training or a backup: "
                "restore when that has ended"
            ) from None
        if not overwrite and any(_is_filled(connection, t) for t in tables.keys() - _NO_CONTENT):
            raise ServiceError(
                "the database is not empty: add --overwrite to replace what it holds"
            )
        connection.execute("CREATE TEMPORARY TABLE kept_erasures AS TABLE erasures")
        connection.execute(SQL("TRUNCATE alembic_version, {}").format(_names(tables)))
        connection.execute("INSERT INTO alembic_version VALUES (%s)", [REVISIONS[-1]])
        move_to(manifest.schema)
        for table, columns in manifest.tables.items():
            with (
                archive.open(f"{table}.tsv") as member,
                connection.cursor().copy(_copy(table, columns) + SQL(" FROM STDIN")) as rows,
            ):
                while chunk := member.read(_CHUNK):
                    rows.write(chunk)
                    progress(len(chunk))
        current = _sequences(connection)
        for name, last in manifest.sequences.items():
            if last > current.get(name, last):  # never back: a rollback would not undo it
                connection.execute("SELECT setval(quote_ident(%s), %s)", [name, last])
        move_to(REVISIONS[-1])
        connection.execute(
            """INSERT INTO erasures TABLE kept_erasures ON CONFLICT (user_hash)
               DO UPDATE SET until = greatest(erasures.until, excluded.until)"""
        )
        connection.execute(SQL("ANALYZE {}").format(_names(tables)))
        yield


def _manifest(archive: ZipFile) -> Manifest:
    try:
        with archive.open(_MANIFEST) as member:
            manifest = msgspec.json.decode(member.read(_CHUNK), type=Manifest)
        for table in manifest.tables:
            archive.getinfo(f"{table}.tsv")
    except KeyError, msgspec.MsgspecError:
        raise FileError(f"{archive.filename} was not made by `agristream backup`") from None
    if manifest.schema not in REVISIONS:
        raise FileError(
            f"{archive.filename} has schema {manifest.schema}: it needs a newer agristream"
        )
    return manifest


def _tables(connection: Connection) -> dict[str, list[str]]:
    rows = connection.execute(
        """SELECT relname, array_agg(attname::text ORDER BY attnum)
           FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
           WHERE relnamespace = 'agristream'::regnamespace AND relkind = 'r'
             AND relname <> 'alembic_version'
             AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
           GROUP BY 1 ORDER BY 1"""
    )
    return dict(rows.fetchall())


def _sequences(connection: Connection) -> dict[str, int]:
    query = """SELECT json_object_agg(sequencename, coalesce(last_value, 0))
               FROM pg_sequences WHERE schemaname = 'agristream'"""
    return dict(value(connection, query))


def _is_filled(connection: Connection, table: str) -> bool:
    return bool(column(connection, SQL("SELECT 1 FROM {} LIMIT 1").format(Identifier(table))))


def _names(names: Iterable[str]) -> Composable:
    return SQL(", ").join(map(Identifier, names))


def _copy(table: str, columns: list[str]) -> Composable:
    return SQL("COPY {} ({})").format(Identifier("agristream", table), _names(columns))


def _chunks(rows: Iterable[bytes | bytearray | memoryview]) -> Iterator[bytearray]:
    chunk = bytearray()
    for row in rows:
        chunk += row
        if len(chunk) >= _CHUNK:
            yield chunk
            chunk = bytearray()
    yield chunk
