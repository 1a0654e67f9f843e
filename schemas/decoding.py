"""Bytes to an event, or to the dead letter that says why not. Nothing here raises on bad input."""

from collections.abc import Callable, Sequence

import msgspec

from schemas.events import Event, Reading, fingerprint
from schemas.fields import MAX_DEPTH, MAX_EVENT_BYTES
from schemas.results import DeadLetter, Origin
from schemas.salvage import flaw, too_deep

MAX_KEPT_BYTES = 600_000  # in base64 this still fits into an event
REWRITTEN = b'{"rewritten":true,'  # starts a line that no mapping may be applied to again
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Entry(msgspec.Struct, gc=False):
    """An event with what is needed to turn it into a dead letter later."""

    event: Event | DeadLetter
    payload: bytes
    origin: Origin
    rewritten: bool = False  # the payload alone, read in our own names, would give another event


def refuse(reason: str, payload: bytes, origin: Origin) -> DeadLetter:
    reason = reason[:1_000].encode(errors="replace").decode()
    if len(payload) > MAX_KEPT_BYTES:
        reason += f" (only the first {MAX_KEPT_BYTES:,} bytes are kept here)"
    return DeadLetter(reason, payload[:MAX_KEPT_BYTES], origin)


def as_line(entry: Entry) -> bytes:
    """The event for a log or a topic: as it came, but on one line, typed, and a reading named."""
    if isinstance(entry.event, DeadLetter):
        return msgspec.json.encode(entry.event)
    if entry.rewritten:
        return REWRITTEN + msgspec.json.encode(entry.event)[1:]
    fields: dict[str, object] = {**_fields(entry.payload), "type": entry.event.kind()}
    if isinstance(entry.event, Reading):
        fields["reading_id"] = entry.event.reading_id
    return msgspec.json.format(msgspec.json.encode(fields), indent=-1)


def letter_id(letter: DeadLetter) -> str:
    return fingerprint(letter.origin, letter.payload_base64)


class Refused(Exception):
    pass


def checked(
    decode: Callable[[bytes], Event | DeadLetter], payload: bytes | None, origin: Origin
) -> Entry:
    """Give `decode` a payload that is within the limits, and make a dead letter of any refusal."""
    payload = payload or b""
    try:
        if not payload:
            raise Refused("the value is empty or null")
        if len(payload) > MAX_EVENT_BYTES:
            raise Refused(f"the event is larger than {MAX_EVENT_BYTES:,} bytes")
        if too_deep(payload):
            raise Refused(f"the event is nested more than {MAX_DEPTH} levels deep")
        payload.decode()  # msgspec would pass over bad UTF-8 in a field that it does not know
        return Entry(decode(payload), payload, origin)
    except (msgspec.ValidationError, Refused) as error:
        reason = str(error)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        reason = flaw(payload) or f"the value is not JSON in UTF-8: {error}"
    return Entry(refuse(reason, payload, origin), payload, origin)


class _Typed(msgspec.Struct):
    type: str | None = None


class Decoder:
    """Takes events of `kinds`. One that has no `type` is a `default`, if that is given."""

    def __init__(self, kinds: Sequence[type[Event]], default: type[Event] | None) -> None:
        self._decoders = {kind.kind(): msgspec.json.Decoder(kind) for kind in kinds}
        self._default = default.kind() if default else None
        self._typed = msgspec.json.Decoder(_Typed)

    def __call__(self, payload: bytes | None, origin: Origin) -> Entry:
        return checked(self._decode, payload, origin)

    def _decode(self, payload: bytes) -> Event | DeadLetter:
        kind = self._typed.decode(payload).type or self._default
        if kind in self._decoders:
            try:
                return self._decoders[kind].decode(payload)
            except msgspec.ValidationError as error:
                return self._without_nulls(kind, payload, error)
        if kind == "dead-letter":
            return msgspec.json.decode(payload, type=DeadLetter)
        found = "missing" if kind is None else repr(kind[:40])
        raise Refused(f"`type` is {found}: expected one of {', '.join(self._decoders)}")

    def _without_nulls(self, kind: str, payload: bytes, error: Exception) -> Event:
        """Many producers write null for a field that they leave out."""
        fields = _fields(payload)
        given = {name: value for name, value in fields.items() if bytes(value) != b"null"}
        if len(given) == len(fields):
            raise error
        return self._decoders[kind].decode(msgspec.json.encode(given))
