"""Listing refused events, and sending them again or dropping them."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
import typer

from agristream.services import broker, database
from agristream.settings import Settings, read_settings
from agristream.terminal import plain, progress, say, write_lines
from schemas.errors import AgristreamError, FileError
from schemas.events import KINDS
from store import dead_letters
from store.database import Connection, transact
from streams import mending
from streams.mending import Deliver, Mended

_LISTED = 50
_SHOWN_ID, _SHOWN_PAYLOAD = 12, 200
_BATCH = 200  # a letter may be 600 kB


def show(as_json: bool) -> None:
    with database(read_settings()) as connection:
        ids = dead_letters.open_ids(connection)
        if as_json:
            write_lines(mending.editable(*each) for each in dead_letters.read(connection, ids))
            return
        for key, letter in dead_letters.read(connection, ids[-_LISTED:]):
            payload = letter.payload_base64.decode(errors="replace")
            payload = payload[:_SHOWN_PAYLOAD] + "…" * (len(payload) > _SHOWN_PAYLOAD)
            lines = f"{key[:_SHOWN_ID]}  {letter.origin}", f"  {letter.reason}", f"  {payload}"
            write_lines(plain(line.replace("\n", " ")).encode() for line in lines)
    more = f"; these are the newest {_LISTED}, and --json lists all" if len(ids) > _LISTED else ""
    say(f"Open dead letters: {len(ids):,}{more}")


def resend(
    ids: Sequence[str], everything: bool, path: Path | None, kind: str | None, replay: bool
) -> None:
    _require_one({"ids": ids, "--all": everything, "--from": path})
    lines = _read_mended(path) if path else []
    settings, refused = read_settings(), 0
    with database(settings) as connection, _delivery(settings, connection, replay) as deliver:
        mended = {_identify(connection, line.id): line for line in lines}
        chosen = list(mended) if path else _choose(connection, ids)
        default, mapping = KINDS[kind] if kind else None, settings.mapping
        letters = (
            (key, mending.as_entry(key, letter, mended.get(key), default, mapping))
            for key, letter in dead_letters.read(connection, chosen)
        )
        with progress("Dead letters", len(chosen)) as bar:
            while batch := list(islice(letters, _BATCH)):
                for letter in mending.resend(connection, batch, deliver):
                    if (refused := refused + 1) <= _LISTED:
                        say(f"  {letter.origin}: {letter.reason}")
                bar.advance(len(batch))
    counts = {
        "applied" if replay else "sent again": bar.done - refused,
        "still refused": refused,
        "not open": len(chosen) - bar.done,
    }
    told = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    say(f"Dead letters: {told or 'none'}")
    if refused:
        raise typer.Exit(1)


def drop(ids: Sequence[str], everything: bool) -> None:
    _require_one({"ids": ids, "--all": everything})
    with database(read_settings()) as connection:
        chosen = _choose(connection, ids)
        transact(connection, partial(dead_letters.close, connection, chosen))
    say(f"Dead letters: {len(chosen):,} dropped")


def _require_one(ways: dict[str, object]) -> None:
    if sum(map(bool, ways.values())) != 1:
        raise AgristreamError(f"say which dead letters with one of: {', '.join(ways)}")


def _choose(connection: Connection, starts: Sequence[str]) -> list[str]:
    """Those whose ids start so, or all."""
    chosen = dict.fromkeys(_identify(connection, start) for start in starts)
    return list(chosen) or dead_letters.open_ids(connection)


def _identify(connection: Connection, start: str) -> str:
    found = dead_letters.ids_like(connection, start) if start.isalnum() else []
    if len(found) != 1:
        many = "more than one" if found else "no"
        raise AgristreamError(f"{many} dead letter has an id that starts with {start!r}")
    return found[0]


def _read_mended(path: Path) -> list[Mended]:
    mended = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                mended.append(msgspec.json.decode(text, type=Mended))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise FileError(
                f"{path}, line {number} is not a line of `agristream dead-letters --json` in "
                f"UTF-8: {error}"
            ) from None
    return mended


@contextmanager
def _delivery(settings: Settings, connection: Connection, replay: bool) -> Iterator[Deliver]:
    if replay:
        from streams.pipeline import Pipeline

        yield partial(Pipeline(settings.device).replay, connection)
    else:
        from streams import eventlog
        from streams.sender import Sender

        with closing(Sender(broker(settings))) as sender:
            yield partial(eventlog.send, sender)
