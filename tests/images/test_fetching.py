"""URLs, against servers on loopback."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from socore import FrontendArgs, RequestError
from socore_cpu.toolkit.images import fetching


def fetch(path, *, listed=True):
    """Fetch from one server, which may redirect to another that is never listed and must never be asked."""
    strays = []

    async def stray(request):
        strays.append(request.path)
        return web.Response(body=b"other")

    async def run():
        async def answer(request):
            targets = {"/moved": "/image", "/loop": "/loop", "/away": str(other.make_url("/"))}
            if request.path in targets:
                raise web.HTTPFound(targets[request.path])
            if request.path not in ("/endless", "/stalled"):
                return web.Response(body=b"pixels", status=200 if request.path == "/image" else 404)
            await (response := web.StreamResponse()).prepare(request)
            while True:
                await response.write(b"x" * 512 * (request.path == "/endless"))
                await asyncio.sleep(0.01)

        apps = web.Application(), web.Application()
        apps[0].router.add_get("/{name:.*}", answer if listed else stray)
        apps[1].router.add_get("/{name:.*}", stray)
        async with LoopbackServer(apps[0]) as own, LoopbackServer(apps[1]) as other:
            hosts = [f"127.0.0.1:{own.port}"] if listed else []
            frontend = FrontendArgs(allowed_media_domains=hosts, max_body_size=2000)
            return await fetching.fetch(str(own.make_url(path)), "url", frontend)

    try:
        return asyncio.run(run())
    finally:
        assert not strays


@pytest.mark.parametrize("path", ["/image", "/moved"])
def test_a_listed_host_is_fetched_from(path):
    assert fetch(path) == b"pixels"


def test_no_host_is_listed_by_default():
    with pytest.raises(RequestError, match="--allowed-media-domains does not list"):
        fetch("/image", listed=False)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/away", "redirects to a host"),
        ("/loop", "redirects more than"),
        ("/missing", "HTTP 404"),
        ("/endless", "limit of 2000 bytes"),
    ],
)
def test_a_fetch_keeps_its_bounds(path, words):
    with pytest.raises(RequestError, match=words):
        fetch(path)


def test_a_stalled_fetch_ends(monkeypatch):
    monkeypatch.setattr(fetching, "FETCH_SECONDS", 0.2)
    with pytest.raises(RequestError, match="not fetched within"):
        fetch("/stalled")
