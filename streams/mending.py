"""Dead letters as an operator edits them, and their way back to being events."""

from collections.abc import Callable, Sequence
from functools import cache

import msgspec

from schemas.decoding import REWRITTEN, Decoder, Entry, letter_id, refuse
from schemas.events import KINDS, Event, Reading
from schemas.results import DeadLetter, Origin
from schemas.salvage import too_deep
from schemas.topics import EVENT_TOPICS, UNMAPPED, TopicMap
from store import dead_letters
from store.database import Connection, transact

Deliver = Callable[[list[Entry]], list[DeadLetter]]  # returns what it refused


class Mended(msgspec.Struct):
    id: str
    event: msgspec.Raw  # an object, or a string that holds the payload

    @property
    def payload(self) -> bytes:
        raw = bytes(self.event)
        return msgspec.json.decode(raw, type=str).encode() if raw.startswith(b'"') else raw


def editable(key: str, letter: DeadLetter) -> bytes:
    """A line that reads back as `Mended`."""
    payload = letter.payload_base64
    event: object = payload.decode(errors="replace")
    try:
        if payload.lstrip().startswith(b"{") and not too_deep(payload):
            event = msgspec.Raw(msgspec.json.format(payload.decode(), indent=-1))
    except msgspec.DecodeError, UnicodeError:
        pass
    line = {"id": key, "reason": letter.reason, "origin": letter.origin, "event": event}
    return msgspec.json.encode(line)


@cache
def _decoder(default: type[Event] | None) -> Decoder:
    return Decoder(list(KINDS.values()), default)


def _default_kind(origin: Origin, mapping: TopicMap) -> type[Event] | None:
    ours = {topic: name for name, topic in mapping.renamed.items()}
    topic = ours.get(origin.topic or "", origin.topic or "")
    return next((kinds[0] for name, kinds in EVENT_TOPICS.items() if topic.endswith(name)), None)


def as_entry(
    key: str,
    letter: DeadLetter,
    mended: Mended | None,
    kind: type[Event] | None,
    mapping: TopicMap = UNMAPPED,
) -> Entry:
    """A feed's letter is read through the mapping as it is now, which may have been mended."""
    payload = letter.payload_base64
    # The listing cannot show bytes that are not UTF-8, so one that was left as listed is not text.
    if mended and mended.payload != payload.decode(errors="replace").encode():
        payload = mended.payload
    origin = letter.origin
    feed = mapping.feeds.get(origin.topic or "")
    if feed is None or letter.payload_base64.startswith(REWRITTEN):
        entry = _decoder(_default_kind(origin, mapping) or kind)(payload, origin)
    else:
        skipped = refuse("the mapping now skips its type: drop this letter", payload, origin)
        entry = feed(payload, origin, None) or Entry(skipped, payload, origin)
    if isinstance(reading := entry.event, Reading) and reading.reading_id is None:
        reading.reading_id = reading.event_id or key
    return entry


def resend(
    connection: Connection, letters: Sequence[tuple[str, Entry]], deliver: Deliver
) -> list[DeadLetter]:
    """Deliver those that are events now, then close their letters. Returns what is still refused.

    If this is cut off between the two, doing it again delivers events that count only once.
    """
    good = {key: entry for key, entry in letters if isinstance(entry.event, Event)}
    refused = deliver(list(good.values()))

    def settle() -> None:
        dead_letters.close(connection, good.keys() - set(map(letter_id, refused)))
        dead_letters.reopen(connection, refused)

    transact(connection, settle)
    return [entry.event for _, entry in letters if isinstance(entry.event, DeadLetter)] + refused
