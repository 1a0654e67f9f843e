"""What can still be told about a payload that is not a valid event."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import accumulate

import msgspec

from schemas.events import Forget
from schemas.fields import MAX_DEPTH

_STEPS = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_NOT_BRACKETS = bytes(set(range(256)) - _STEPS.keys())
_SPACE, _COMMA = re.compile(r"\s*"), re.compile(r"\s*+,\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ID = rb'\s{0,9}:\s{0,9}("(?:[^"\\]|\\.){1,1600}"|-?\d{1,256})'

Path = tuple[str, ...]  # of keys and array positions; an empty one leads nowhere

_OUR_NAMES: tuple[Path, Path] = ("user_id",), ("timestamp",)
_mapped_names: list[tuple[Path, Path]] = []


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


def elements(array: bytes, most: int) -> list[bytes]:
    """The first `most` values of an array as Python's parser sees them, or a `ValueError`."""
    text, parser = array.decode(errors="surrogateescape"), json.JSONDecoder(strict=False)
    found, end = list[bytes](), 1
    while len(found) < most:
        gap = (_COMMA if found else _SPACE).match(text, end)
        if gap is None:
            if text[end:].strip() != "]":
                raise ValueError(f"expected `,` or a last `]` at character {end}")
            break
        end = parser.raw_decode(text, gap.end())[1]
        found.append(text[gap.end() : end].encode(errors="surrogateescape"))
    return found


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


def look_for_users(paths: Iterable[tuple[Path, Path]]) -> None:
    """Have `owners` also know where feeds keep a user and, beside that, the time."""
    _mapped_names[:] = dict.fromkeys(pair for pair in paths if pair[0])


def owners(payload: bytes) -> tuple[set[str], datetime | None]:
    """The users that a refused event names at any depth and, if that is one, the event's time."""
    fields = _loosely(payload) or {}
    places = [_OUR_NAMES, *_mapped_names]
    named = [_at(fields, user) for user, _ in places]
    for user in {user for user, _ in places}:
        named += _search(payload, user)
    users = {found.user_id for each in named if (found := _read(each, 0))}
    timed = (_read(_at(fields, user), _at(fields, time)) for user, time in places)
    times = {found.timestamp for found in timed if found}
    return users, times.pop() if len(users) == len(times) == 1 else None


def _at(value: object, path: Path) -> object:
    for step in path:
        if isinstance(value, list):
            value = {str(position): each for position, each in enumerate(value)}
        value = value.get(step) if isinstance(value, dict) else None
    return value if path else None


def _search(payload: bytes, path: Path) -> Iterator[object]:
    """In text that may be broken, or wrapped in something else."""
    # A key may be written with escapes or without.
    keys = [
        b"(?:%b|%b)" % (re.escape(json.dumps(key).encode()), re.escape(msgspec.json.encode(key)))
        for key in path
        if not key.isdecimal()
    ]
    within = rb"\s{0,9}:[\s\[]{0,9}\{[^{}]{0,2000}?"
    for found in re.finditer(within.join(keys) + _ID, payload) if keys else ():
        yield (_loosely(b'{"id":%b}' % found[1]) or {}).get("id")


def _read(user_id: object, timestamp: object) -> Forget | None:
    with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        given = msgspec.json.encode({"user_id": user_id, "timestamp": timestamp})
        return msgspec.json.decode(given, type=Forget)
    return None
