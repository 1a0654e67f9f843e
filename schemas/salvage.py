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


def owner(payload: bytes) -> tuple[str | None, datetime | None]:
    """The user and the time that a refused event names, as far as those can be read."""
    fields = _loosely(payload)
    if fields is None and (found := _USER_ID.search(payload)):  # as when it is cut short
        fields = _loosely(b"{%b}" % found[0])
    user_id = timestamp = None
    with suppress(msgspec.MsgspecError, UnicodeError, KeyError):
        given = {"user_id": (fields or {})["user_id"], "timestamp": 0}
        user_id = msgspec.json.decode(msgspec.json.encode(given), type=Forget).user_id
        given["timestamp"] = (fields or {})["timestamp"]
        timestamp = msgspec.json.decode(msgspec.json.encode(given), type=Forget).timestamp
    return user_id, timestamp
