"""A page token names what has been shown, so nothing repeats even if the list changes meanwhile."""

import base64
import zlib

import msgspec

from schemas.errors import RequestError
from schemas.fields import MAX_NAME
from schemas.requests import MAX_K

_MAX_BYTES = MAX_K * (6 * MAX_NAME + 3)


def token(shown: list[str]) -> str:
    return base64.urlsafe_b64encode(zlib.compress(msgspec.json.encode(shown))).decode().rstrip("=")


def shown(page: str | None) -> list[str]:
    if page is None:
        return []
    try:
        unpacker = zlib.decompressobj()
        listed = unpacker.decompress(base64.urlsafe_b64decode(page + "=="), _MAX_BYTES)
        return msgspec.json.decode(listed if unpacker.eof else b"", type=list[str])
    except ValueError, zlib.error, msgspec.DecodeError:
        raise RequestError("`page` is not the `next_page` of an earlier answer") from None
