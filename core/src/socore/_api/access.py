"""Who may ask: the checks of a request's `Host`, of a browser's origin, and of its API key."""

import hashlib
import hmac
import re
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address

from socore._api.replies import ForbiddenError, KeyRefusedError
from socore._config import FrontendArgs

# No public DNS answers for these, so no web page can rebind them.
_LOCAL_NAMES = re.compile(r"(.+\.)?localhost|host\.docker\.internal")


class Access:
    """Its methods take headers by lower-case name."""

    def __init__(self, args: FrontendArgs) -> None:
        self._keys = [_digest(key) for key in args.api_key]
        self._own_host = _host_name(args.host)
        self._hosts = set(map(_host_name, args.allowed_hosts))
        self._origins = {origin.lower().rstrip("/") for origin in args.allowed_origins}

    def check_host(self, headers: Mapping[str, str], address: str) -> None:
        """Refuse a foreign name, as a page sends after DNS rebinding. The server listens on `address`."""
        on_loopback = (own := _ip(address)) is not None and own.is_loopback
        if "host" not in headers or "*" in self._hosts or not (on_loopback or self._hosts):
            return
        name = _host_name(headers["host"])
        if name in self._hosts or name == self._own_host or _LOCAL_NAMES.fullmatch(name):
            return
        if (ip := _ip(name)) and (ip.is_loopback or ip.is_unspecified or not on_loopback):
            return
        raise ForbiddenError(
            f"The Host {name[:200]!r} is not a name of this server. If it should be, as behind a reverse "
            "proxy, add it to --allowed-hosts.",
            code="host_not_allowed",
        )

    def check_origin(self, headers: Mapping[str, str], exposed: Iterable[str]) -> dict[str, str]:
        """Refuse a browser's request from a page that is not allowed. Return the reply's CORS headers."""
        origin = headers.get("origin")
        if origin and self._origins & {"*", origin.lower()}:
            return {
                "access-control-allow-origin": origin,
                "access-control-expose-headers": ", ".join(exposed),
                "vary": "Origin",
            }
        if "*" in self._origins or not self._is_cross_origin(headers):
            return {}
        raise ForbiddenError(
            f"A page from {repr(origin[:200]) if origin else 'another origin'} may not call this server. "
            "If it should, add its origin to --allowed-origins.",
            code="origin_not_allowed",
        )

    def check_key(self, headers: Mapping[str, str], key_header: str | None) -> str:
        """Return a name for the key that the request has, or nothing if the server needs none."""
        if not self._keys:
            return ""
        scheme, _, key = headers.get("authorization", "").partition(" ")
        given = [key] if scheme.lower() == "bearer" else []
        if key_header:
            given += filter(None, [headers.get(key_header.lower())])
        matches = [
            f"key {index}"
            for one in given
            for index, known in enumerate(self._keys)
            if hmac.compare_digest(_digest(one.strip()), known)
        ]
        if matches:
            return matches[0]
        if key_header:
            raise KeyRefusedError(f"The {key_header} header must be a valid API key.")
        raise KeyRefusedError("The Authorization header must be `Bearer` and a valid API key.")

    def _is_cross_origin(self, headers: Mapping[str, str]) -> bool:
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        if origin is None:  # No browser, or a GET. A link that was followed shows its page nothing.
            return site in ("cross-site", "same-site") and headers.get("sec-fetch-mode") != "navigate"
        if site is not None:
            return site != "same-origin"
        # Browsers send no Sec-Fetch-Site over plain HTTP, except to loopback. A proxy may have changed Host.
        authority = origin.lower().partition("://")[2]
        own = authority == headers.get("host", "").lower() or _host_name(authority) in self._hosts
        return not (authority and own)


def is_preflight(method: str, headers: Mapping[str, str]) -> bool:
    return method == "OPTIONS" and "access-control-request-method" in headers


def preflight_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """An origin that is allowed may use any method and any header."""
    return {
        f"access-control-allow-{allowed}": value
        for asked, allowed in (("method", "methods"), ("headers", "headers"))
        if (value := headers.get(f"access-control-request-{asked}"))
    }


def _host_name(authority: str) -> str:
    """Without its port, its final dot, or the brackets of an IPv6 address."""
    match = re.fullmatch(r"\[(.*)\](?::\d*)?|([^:]*)(?::\d*)?", authority)
    return (match[1] or match[2] or authority if match else authority).lower().removesuffix(".")


def _ip(name: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(name)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _digest(key: str) -> bytes:
    """Digests are all of one length, so comparing them does not even give away the length of a key."""
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()
