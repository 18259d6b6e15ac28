"""A format's patterns admit only valid strings, and the usual ones among them."""

import datetime
import random
import re

import jsonschema_rs
import pytest

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.formats import FORMATS, tree
from socore._regex.tree import Alt, Chars, Repeat, Seq
from tests.schema.fitting import lowered

EXAMPLES = {
    "date": (["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29", "2024-04-31", "2024-1-1"]),
    "time": (["08:30:06.25Z", "23:59:60Z", "08:30:06-08:00"], ["08:30:06", "24:00:00Z", "22:59:60Z"]),
    "date-time": (["2024-05-01T08:30:06+02:00"], ["2024-05-01 08:30:06Z", "2024-06-31T08:30:06Z"]),
    "duration": (["P1Y2M3DT4H5M6S", "PT36H", "P2W"], ["P", "PT", "P1H", "P1W2D"]),
    "email": (
        ["a.b+c@mail.example.org", "o'neil@x-y.io"],
        ["a..b@x.org", "a@", "a b@x.org", "a" * 65 + "@x.org"],
    ),
    "hostname": (["a", "my-host--1.example.com"], ["-a.com", "a..b", "a_b", "a" * 64 + ".com"]),
    "ipv4": (["192.168.0.1"], ["256.1.1.1", "01.1.1.1", "1.1.1"]),
    "ipv6": (["::", "fe80::1", "::ffff:1.2.3.4", "1:2:3:4:5:6:7:8"], [":::", "1::2::3", "12345::"]),
    "uuid": (["123e4567-E89B-12d3-a456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
    "uri": (
        ["https://u@example.com:80/a%20b?q=1#f", "urn:isbn:1", "http://[::1]/"],
        ["/a", "http://a b", "a:%z"],
    ),
    "uri-reference": (["", "../a?b", "//host/a", "#f"], ["a b", "\\a"]),
    "iri": (["https://例え.jp/パス"], ["パス", "http://a b"]),
    "iri-reference": (["パス"], ["a b"]),
    "uri-template": (["/users/{id}{?q,page:3}"], ["/users/{id", "{}"]),
    "json-pointer": (["", "/a~1b/0"], ["a", "/~2"]),
    "relative-json-pointer": (["0", "1/a", "2#"], ["/a", "01"]),
}


def sample(expr, rng):
    match expr:
        case Chars(ranges):
            low, high = rng.choice(ranges)
            code = rng.choice([low, high, rng.randint(low, high)])
            return chr(low if 0xD800 <= code < 0xE000 else code)
        case Seq(parts):
            return "".join(sample(part, rng) for part in parts)
        case Alt(options):
            return sample(rng.choice(options), rng)
        case Repeat(body, least, most):
            return "".join(sample(body, rng) for _ in range(rng.randint(least, min(most or 99, least + 5))))


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_grammar_alone_enforces_the_format(name):
    valid, invalid = EXAMPLES[name]
    result = lowered({"type": "string", "format": name})
    grammar = jsonschema_rs.validator_for(result.schema)
    assert result.exact
    assert list(filter(grammar.is_valid, valid + invalid)) == valid
    assert all(regex.matches(FORMATS[name].outline, text) for text in valid)


@pytest.mark.parametrize("name", EXAMPLES)
def test_whatever_the_grammar_can_write_is_valid(name):
    rng = random.Random(name)
    grammar = jsonschema_rs.validator_for(lowered({"type": "string", "format": name}).schema)
    judge = jsonschema_rs.validator_for({"format": name}, validate_formats=True)
    texts = [
        text for _ in range(500) if grammar.is_valid(text := sample(tree(FORMATS[name].written[0]), rng))
    ]
    assert len(texts) > 50
    assert [text for text in texts if not judge.is_valid(text)] == []


def test_dates_follow_the_calendar():
    pattern = re.compile(lowered({"type": "string", "format": "date"}).schema["pattern"])

    def exists(*date):
        try:
            return bool(datetime.date(*date))
        except ValueError:
            return False

    dates = [(year, 2, day) for year in range(10_000) for day in (28, 29)]
    dates += [(2023, month, day) for month in range(14) for day in range(33)]
    assert all(bool(pattern.match("{:04}-{:02}-{:02}".format(*date))) == exists(*date) for date in dates)


def test_every_format_that_the_final_check_knows_is_known_to_the_grammar():
    assert set(FORMATS) == set(jsonschema_rs.known_formats(jsonschema_rs.Draft202012))
    assert set(EXAMPLES) == {name for name, each in FORMATS.items() if each.written}
