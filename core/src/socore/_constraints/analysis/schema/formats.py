"""The formats of JSON Schema 2020-12, as patterns."""

from typing import NamedTuple

from socore._constraints.analysis import regex
from socore._regex.tree import Expr


class Format(NamedTuple):
    outline: str
    """Matches every valid string, and perhaps others."""
    written: tuple[str, ...] = ()
    """A string that matches all of these is valid. With none, the format is checked on the text."""

    @property
    def exact(self) -> bool:
        return self.written == (self.outline,)


def tree(pattern: str) -> Expr:
    return regex.language(pattern, search=False).expr


def _exactly(pattern: str) -> Format:
    return Format(pattern, (pattern,))


_HEX = "[0-9A-Fa-f]"

# RFC 3339 has a year 0000, which Python, Pydantic and most databases refuse.
_YEAR = r"([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_LEAP_YEAR = rf"(\d\d{_FOURTH}|{_FOURTH}00)"
_MONTH_AND_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"({_YEAR}-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)"
_DATE_OUTLINE = r"\d{4}-\d\d-\d\d"
_HOUR_AND_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_ZONE = rf"([Zz]|[+-]{_HOUR_AND_MINUTE})"
# A leap second is valid only at 23:59 in UTC, and a fraction must not run on for ever.
_TIME = rf"({_HOUR_AND_MINUTE}:[0-5]\d(\.\d{{1,9}})?{_ZONE}|23:59:60(\.\d{{1,9}})?[Zz])"
_TIME_OUTLINE = rf"{_HOUR_AND_MINUTE}:[0-6]\d(\.\d+)?{_ZONE}"
_CLOCK_SPAN = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)"
_DURATION = rf"P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({_CLOCK_SPAN})?|{_CLOCK_SPAN}|\d+W)"

_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"


def _ipv6() -> str:
    group = f"{_HEX}{{1,4}}"
    last_two = f"({group}:{group}|{_IPV4})"
    heads = ["", *(f"({group}(:{group}){{0,{count}}})?" for count in range(7))]
    tails = [*(f"({group}:){{{count}}}{last_two}" for count in range(5, -1, -1)), group, ""]
    shortened = (f"{head}::{tail}" for head, tail in zip(heads, tails, strict=True))
    return f"(({group}:){{6}}{last_two}|{'|'.join(shortened)})"


# Two hyphens as a label's third and fourth characters announce Punycode, which no pattern can check.
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]?[A-Za-z0-9]|[A-Za-z0-9-]{2}[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
_LABEL += r"|[A-Za-z0-9-][A-Za-z0-9]-+[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)?"
_HOST = rf"{_LABEL}(\.{_LABEL})*"
_HOST_LENGTHS = r"[^.]{1,63}(\.[^.]{1,63}){0,2}|[^.]{1,63}(\.[^.]{1,30}){3,6}"
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"


def _uri(letters: str, *, relative: bool) -> str:
    """Write RFC 3986's grammar, with `letters` beyond its unreserved characters."""

    def character(extra: str) -> str:
        return rf"([\w.~!$&'()*+,;={letters}{extra}-]|%{_HEX}{{2}})"

    authority = rf"//({character(':')}*@)?({character('')}*|\[{_ipv6()}\])(:\d*)?(/{character(':@/')}*)?"
    path = f"{character(':@')}{character(':@/')}*"
    start = f"[A-Za-z][A-Za-z0-9+.-]*:({authority}|/?({path})?)"
    if relative:
        start = f"({start}|{authority}|/({path})?|({character('@')}+(/{character(':@/')}*)?)?)"
    return rf"{start}(\?{character(':@/?')}*)?(#{character(':@/?')}*)?"


_WIDE = "\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U00010000-\U0001fffd\U00020000-\U0002fffd"
_SCHEME_OUTLINE = r"[A-Za-z][A-Za-z0-9+.-]*:[^]*"
_JSON_POINTER = r"(/([^~]|~[01])*)?"
_NAME = rf"(\w|%{_HEX}{{2}})+"
_VARIABLE = rf"{_NAME}(\.{_NAME})*(:[1-9]\d{{0,3}}|\*)?"
_TEMPLATE = rf"([!#$&(-;=?-\[\]_a-z~{_WIDE}]|%{_HEX}{{2}}|\{{[+#./;?&]?{_VARIABLE}(,{_VARIABLE})*\}})*"

BASE64 = r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?"

FORMATS = {
    "date": Format(_DATE_OUTLINE, (_DATE,)),
    "time": Format(_TIME_OUTLINE, (_TIME,)),
    "date-time": Format(f"{_DATE_OUTLINE}[Tt]{_TIME_OUTLINE}", (f"{_DATE}[Tt]{_TIME}",)),
    "duration": _exactly(_DURATION),
    "email": Format("[^]+@[^]+", (rf"{_ATOM}(\.{_ATOM})*@{_HOST}", f"[^@]{{1,64}}@({_HOST_LENGTHS})")),
    "idn-email": Format(r'("[^]*"|[^\x00- "@]+)@[^\x00- @]+'),
    "hostname": Format("[A-Za-z0-9.-]+", (_HOST, _HOST_LENGTHS)),
    "idn-hostname": Format(r"[A-Za-z0-9.\x80-\u{10ffff}-]+"),
    "ipv4": _exactly(_IPV4),
    "ipv6": _exactly(_ipv6()),
    "uuid": _exactly(f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"),
    "uri": Format(_SCHEME_OUTLINE, (_uri("", relative=False),)),
    "uri-reference": Format("[^]*", (_uri("", relative=True),)),
    "iri": Format(_SCHEME_OUTLINE, (_uri(_WIDE, relative=False),)),
    "iri-reference": Format("[^]*", (_uri(_WIDE, relative=True),)),
    "uri-template": Format("[^]*", (_TEMPLATE,)),
    "json-pointer": _exactly(_JSON_POINTER),
    "relative-json-pointer": Format(r"\d[^]*", (rf"(0|[1-9]\d*)(#|{_JSON_POINTER})",)),
    "regex": Format("[^]*"),
}
