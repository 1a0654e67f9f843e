"""Restoring a backup, and bringing the result topics into line with the database."""

from pathlib import Path
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from schemas.errors import FileError
from schemas.events import Forget
from schemas.topics import COMPACTED_TOPICS
from store import backups, clicks, dead_letters, outbox, results
from store.database import Connection, connect
from streams.handlers.clicks import handle_clicks


def restore(url: str, path: Path, overwrite: bool, progress: backups.Progress) -> None:
    """All or nothing. Users who have been erased since the backup stay erased."""
    try:
        with (
            ZipFile(path) as archive,
            connect(url) as connection,
            backups.restoring(connection, archive, overwrite, progress),
        ):
            outbox.advance_versions(connection)
            if returned := clicks.erased_but_present(connection).items():
                handle_clicks(connection, [Forget(user_id=u, timestamp=t) for u, t in returned])
            dead_letters.erase(connection)
            republish(connection)
    except (BadZipFile, ZlibError, EOFError) as error:
        raise FileError(f"{path} is not a whole backup ({error}); nothing was changed") from None


def republish(connection: Connection) -> int:
    """Put every stored result and open dead letter into the outbox, and say how many."""
    outbox.advance_versions(connection)
    return sum(
        results.republish(connection, result) for result in COMPACTED_TOPICS
    ) + results.republish(connection, "dead-letters")
