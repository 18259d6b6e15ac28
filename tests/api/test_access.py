"""Which values of `Host` and which browsers' requests are let in."""

import pytest

from socore import ConfigError, FrontendArgs, RequestError
from socore._api.access import Access

LOCAL = [
    "localhost",
    "LocalHost.:8000",
    "app.localhost:1",
    "127.0.0.1:9",
    "127.1.2.3",
    "[::1]:8000",
    "[::1]",
    "0.0.0.0:8000",
    "[::ffff:127.0.0.1]",
    "host.docker.internal:8000",
]
FOREIGN = [
    "evil.example",
    "localhost.evil.example",
    "127.0.0.1.evil.example:8000",
    "evillocalhost",
    "evil.example@localhost",
    "localhost:8000.evil.example",
    "[::1].evil.example",
    "[]",
    "",
]


def passes(check, *arguments):
    try:
        check(*arguments)
    except RequestError as error:
        assert error.status == 403
        return False
    return True


def hosts_let_in(hosts, address, **settings):
    return [
        host for host in hosts if passes(Access(FrontendArgs(**settings)).check_host, {"host": host}, address)
    ]


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.1.1", "::1", "::ffff:127.0.0.1"])
def test_on_loopback_only_local_names_are_let_in(address):
    assert hosts_let_in([*LOCAL, *FOREIGN, "192.0.2.7"], address) == LOCAL
    assert hosts_let_in(["box:8000", "other"], address, host="box") == ["box:8000"]
    assert hosts_let_in(FOREIGN, address, allowed_hosts="Evil.example:443") == ["evil.example"]
    assert hosts_let_in(FOREIGN, address, allowed_hosts="*") == FOREIGN


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.7", "/run/core.sock", ""])
def test_elsewhere_the_host_is_checked_only_against_a_list(address):
    assert hosts_let_in(FOREIGN, address) == FOREIGN
    wanted = ["llm.example", "192.0.2.7:8000", "localhost"]
    assert hosts_let_in([*wanted, *FOREIGN], address, allowed_hosts="llm.example") == wanted


@pytest.mark.parametrize("name", ["https://llm.example", "*.example"])
def test_a_host_that_could_never_match_is_an_error(name):
    with pytest.raises(ConfigError, match="--allowed-hosts"):
        FrontendArgs(allowed_hosts=name)


@pytest.mark.parametrize(
    ("origin", "site", "mode", "allowed"),
    [
        (None, None, None, True),  # curl and the SDKs
        (None, None, "cors", True),  # Node's fetch
        (None, "none", "navigate", True),  # the address bar
        (None, "cross-site", "navigate", True),  # a link
        (None, "cross-site", "no-cors", False),  # a script tag
        ("http://localhost:8000", "same-origin", "cors", True),
        ("http://localhost:8000", None, None, True),
        ("http://localhost:3000", "same-site", "cors", False),
        ("http://localhost:3000", None, None, False),
        ("http://localhost", None, None, False),
        ("https://evil.example", "cross-site", "navigate", False),  # a form
        ("null", "cross-site", "no-cors", False),  # a sandboxed frame, or a file
        ("null", None, None, False),
        ("", None, None, False),
        ("chrome-extension://abc", "none", "cors", False),
        ("https://app.example", "cross-site", "cors", True),
        ("http://app.example", "cross-site", "cors", False),
        ("https://proxied.example", "same-origin", "cors", True),  # a proxy that rewrites Host
        ("http://llm.example:8080", None, None, True),  # such a proxy, without TLS
        ("https://llm.example:8080", "same-site", "cors", False),
    ],
)
def test_a_browser_is_let_in_from_the_servers_own_origin_or_a_listed_one(origin, site, mode, allowed):
    given = {"host": "localhost:8000", "origin": origin, "sec-fetch-site": site, "sec-fetch-mode": mode}
    headers = {name: value for name, value in given.items() if value is not None}
    access = Access(FrontendArgs(allowed_origins="https://App.example/", allowed_hosts="llm.example"))
    assert passes(access.check_origin, headers, ()) == allowed
    assert passes(Access(FrontendArgs(allowed_origins="*")).check_origin, headers, ())
