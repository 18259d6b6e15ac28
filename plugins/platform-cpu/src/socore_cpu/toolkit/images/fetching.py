"""Fetches an image from a host that the operator lists. No URL names a file on this machine."""

import asyncio

import aiohttp
from yarl import URL

from socore import FrontendArgs

from .refusal import refuse

FETCH_SECONDS = 10
_REDIRECTS = 3


async def fetch(url: str, param: str, frontend: FrontendArgs) -> bytes:
    try:
        target = URL(url)
    except ValueError:
        target = URL()
    if target.scheme not in ("http", "https"):
        refuse(param, "must be a data URL, such as data:image/png;base64,DATA", "invalid_image")
    if not _is_allowed(target, frontend):
        problem = "is on a host that the server's --allowed-media-domains does not list. Send a data URL"
        refuse(param, problem, "image_url_not_allowed")
    try:
        async with asyncio.timeout(FETCH_SECONDS), aiohttp.ClientSession() as session:
            for _ in range(_REDIRECTS + 1):
                async with session.get(target, allow_redirects=False) as response:
                    if response.status == 200:
                        return await _read(response, param, frontend.max_body_size)
                    if not (300 <= response.status < 400 and "location" in response.headers):
                        refuse(param, f"was answered with HTTP {response.status}", "image_fetch_failed")
                    target = target.join(URL(response.headers["location"]))
                if not _is_allowed(target, frontend):
                    problem = "redirects to a host that --allowed-media-domains does not list"
                    refuse(param, problem, "image_url_not_allowed")
        problem = f"redirects more than {_REDIRECTS} times"
    except TimeoutError:
        problem = f"was not fetched within {FETCH_SECONDS} seconds"
    except (aiohttp.ClientError, ValueError) as error:
        problem = f"could not be fetched ({type(error).__name__})"
    return refuse(param, problem, "image_fetch_failed")


def _is_allowed(url: URL, frontend: FrontendArgs) -> bool:
    names = {url.host, f"{url.host}:{url.port}"} if url.host and url.scheme in ("http", "https") else set()
    return any(listed.lower() in names for listed in frontend.allowed_media_domains)


async def _read(response: aiohttp.ClientResponse, param: str, limit: int) -> bytes:
    data = bytearray()
    async for piece in response.content.iter_any():
        data += piece
        if max(len(data), response.content_length or 0) > limit:
            refuse(param, f"is above the limit of {limit} bytes (--max-body-size)", "limit_exceeded")
    return bytes(data)
