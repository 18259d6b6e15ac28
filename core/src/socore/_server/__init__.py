"""The HTTP server: aiohttp around a `Service`."""

from socore._server.process import serve

__all__ = ["serve"]
