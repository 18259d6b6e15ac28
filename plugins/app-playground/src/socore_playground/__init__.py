"""A page on `core serve` for trying constraints.

Only static files are served from here. The page calls the server's public routes, as any client does.
"""

from collections.abc import Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

from socore import Description, Reply, Route, RouteRequest, hookimpl

_PAGE = "/playground"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two the browser refuses to read any string as markup, even at the page's own request.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@hookimpl
def describe() -> Description:
    return Description(summary=f"A page at {_PAGE} for trying schemas, regexes, choices and grammars")


@hookimpl
def routes() -> Sequence[Route]:
    folder = files(__name__) / "static"
    parts = [file for file in folder.iterdir() if PurePath(file.name).suffix in (".css", ".js", ".svg")]
    return [
        _route(_PAGE, folder / "index.html", title="Playground"),
        # The page's links are relative, for a proxy's prefix, and a trailing slash would break them.
        _fixed(f"{_PAGE}/", Reply(308, {"location": f"..{_PAGE}"}, b"")),
        *(_route(f"{_PAGE}/{file.name}", file) for file in parts),
    ]


def _route(path: str, file: Traversable, title: str | None = None) -> Route:
    media_type = _MEDIA_TYPES[PurePath(file.name).suffix]
    headers = _HEADERS | {"content-type": f"{media_type}; charset=utf-8"}
    return _fixed(path, Reply(200, headers, file.read_bytes()), title)


def _fixed(path: str, reply: Reply, title: str | None = None) -> Route:
    async def handler(_: RouteRequest) -> Reply:
        return reply

    return Route(method="GET", path=path, handler=handler, open=True, title=title)
