"""The console: plain files, which a browser runs as they are. `app.js` is the way in."""

from pathlib import Path

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

_FOLDER = Path(__file__).parent
# Not from `mimetypes`, whose answer for scripts depends on the host's own table.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    f"/{path.relative_to(_FOLDER).as_posix()}": (path.read_bytes(), _TYPES[path.suffix])
    for path in _FOLDER.rglob("*")
    if path.suffix in _TYPES
}
_POLICY = [
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{kind} 'none'" for kind in ("default-src", "base-uri", "form-action", "frame-ancestors")),
    # The browser then refuses to parse any string as markup.
    *("require-trusted-types-for 'script'", "trusted-types 'none'"),
]
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Referrer-Policy": "no-referrer"}


@get(["/", "/console/{name:path}"])
async def console(name: FromPath[str] = "/index.html") -> Response[bytes]:
    """The files hold no data, so they need no key."""
    if name not in _FILES:
        raise NotFoundException
    content, media_type = _FILES[name]
    return Response(content, media_type=media_type, headers=_HEADERS)
