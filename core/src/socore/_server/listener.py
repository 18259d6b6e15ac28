"""The listening socket and its TLS, set up before the model loads so that a mistake shows at once."""

import errno
import ipaddress
import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from socore._config import FrontendArgs
from socore._errors import ConfigError

logger = logging.getLogger("socore.server")

BACKLOG = 2048


class Listener:
    """A bound socket. It refuses connections until `listen`, so no probe hangs while the model loads."""

    def __init__(self, args: FrontendArgs) -> None:
        self._args = args
        self.tls = _tls_context(args)
        with self._explained():
            found = socket.getaddrinfo(
                args.host or None, args.port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
            )
            family, kind, protocol, _, address = min(found, key=lambda one: one[0] != socket.AF_INET)
            self.socket = socket.socket(family, kind, protocol)
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(address)
        host, port, *_ = self.socket.getsockname()
        self.url = f"{'https' if self.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        if not args.api_key and not ipaddress.ip_address(host).is_loopback:
            logger.warning("Listening on %s with no --api-key: anyone who can reach it can use it.", host)

    def listen(self) -> None:
        with self._explained():
            self.socket.listen(BACKLOG)

    def close(self) -> None:
        self.socket.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        host, port = self._args.host, self._args.port
        try:
            yield
        except (OSError, UnicodeError) as error:
            if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
                raise ConfigError(
                    f"Port {port} on {host} is already in use. Choose another with --port."
                ) from None
            raise ConfigError(f"Cannot listen on {host} port {port} (--host, --port): {error}") from None


def _tls_context(args: FrontendArgs) -> ssl.SSLContext | None:
    if not args.ssl_certfile:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(args.ssl_certfile, args.ssl_keyfile)
    except OSError as error:
        files = " and ".join(filter(None, (args.ssl_certfile, args.ssl_keyfile)))
        raise ConfigError(f"Cannot load TLS from {files} (--ssl-certfile, --ssl-keyfile): {error}") from None
    return context
