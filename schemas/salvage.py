"""What can still be told about a payload that is not a valid event."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import accumulate

import msgspec

from schemas.events import Forget
from schemas.fields import MAX_DEPTH

_STEPS = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_NOT_BRACKETS = bytes(set(range(256)) - _STEPS.keys())
_SURROGATE = re.compile("[\ud800-\udfff]")
_USER_ID = re.compile(rb'"user_id"\s{0,9}:\s{0,9}("(?:[^"\\]|\\.){1,1600}"|-?\d{1,256})')


def too_deep(payload: bytes) -> bool:
    """In linear time, and the same wherever it is asked, which a parser's recursion is not."""
    if len(payload) <= 2 * MAX_DEPTH or payload.count(b"[") + payload.count(b"{") <= MAX_DEPTH:
        return False
    outside_strings = payload.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2]
    brackets = b"".join(outside_strings).translate(None, _NOT_BRACKETS)
    return any(depth > MAX_DEPTH for depth in accumulate(map(_STEPS.__getitem__, brackets)))


def _loosely(payload: bytes) -> dict[str, object] | None:
    """Python's own parser takes NaN and broken text, which is how producers come to write them."""
    with suppress(ValueError, RecursionError):
        fields = json.loads(payload.decode("utf-8-sig", "surrogateescape"), strict=False)
        return fields if isinstance(fields, dict) else None
    return None


def _flaws(value: object, path: str) -> Iterator[str]:
    if isinstance(value, float) and not math.isfinite(value):
        yield f"`{path}` is {json.dumps(value)}, which JSON does not allow: leave it out"
    elif isinstance(value, str) and _SURROGATE.search(value):
        yield f"`{path}` holds a lone surrogate, or bytes that are not UTF-8"
    elif isinstance(value, list):
        for each in value:
            yield from _flaws(each, path)
    elif isinstance(value, dict):
        for name, each in value.items():
            inner = f"{path}.{name[:40]}".removeprefix(".").encode(errors="replace").decode()
            yield from _flaws([name, each], inner)


def flaw(payload: bytes) -> str | None:
    """The field that keeps a payload from being JSON, with the cause, if one field does."""
    return None if too_deep(payload) else next(_flaws(_loosely(payload), ""), None)


def owners(payload: bytes) -> tuple[set[str], datetime | None]:
    """The users that a refused event names at any depth and, if that is one, the event's time."""
    fields = _loosely(payload) or {}
    named = (_loosely(b"{%b}" % found[0]) or {} for found in _USER_ID.finditer(payload))
    users = {found.user_id for each in (fields, *named) if (found := _read(each.get("user_id"), 0))}
    timed = _read(fields.get("user_id"), fields.get("timestamp")) if len(users) == 1 else None
    return users, timed.timestamp if timed else None


def _read(user_id: object, timestamp: object) -> Forget | None:
    with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        given = msgspec.json.encode({"user_id": user_id, "timestamp": timestamp})
        return msgspec.json.decode(given, type=Forget)
    return None
