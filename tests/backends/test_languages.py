"""Every backend admits the same texts, judged by definitions that share no code with them."""

import itertools
import json
import random
import re
from decimal import Decimal

import pytest

from socore.backend import Choice, Concat, FreeText, JsonSchema, Literal, Regex, Repeat
from tests.backends.installed import Backend

pytestmark = pytest.mark.slow


def texts_over(alphabet, longest):
    return ["".join(text) for size in range(longest + 1) for text in itertools.product(alphabet, repeat=size)]


@pytest.mark.parametrize("kind", ["integer", "number"])
def test_numbers_stay_within_their_bounds(name, kind):
    backend, chance = Backend(name), random.Random(kind)
    points = [
        Decimal(text)
        for text in [
            "-1001",
            "-20",
            "-1.25",
            "-1",
            "-0.5",
            "0",
            "0.07",
            "0.5",
            "1",
            "9",
            "9.75",
            "10",
            "123",
            "99999",
        ]
    ]
    numbers = {point + Decimal(step) for point in points for step in ("-1", "-0.01", "0", "0.01", "1")}
    texts = [f"{number.normalize():f}" for number in sorted(numbers)]
    tests = {
        "minimum": "__ge__",
        "exclusiveMinimum": "__gt__",
        "maximum": "__le__",
        "exclusiveMaximum": "__lt__",
    }
    compared = 0
    for _ in range(25):
        low, high = sorted(chance.sample(points, 2))
        bounds = {chance.choice(list(tests)[:2]): low, chance.choice(list(tests)[2:]): high}
        bounds = dict(chance.sample(sorted(bounds.items()), chance.choice([1, 2, 2])))
        constraint = JsonSchema({"type": kind} | {keyword: float(bound) for keyword, bound in bounds.items()})
        expected = [
            text
            for text in texts
            if all(getattr(Decimal(text), tests[keyword])(bound) for keyword, bound in bounds.items())
            and (kind == "number" or "." not in text)
        ]
        if expected and not backend.findings(constraint):
            assert backend.admitted(constraint, texts) == expected, bounds
            compared += 1
    assert compared >= 20, "The backend refuses too many bounds for this test to show much."


@pytest.mark.parametrize("name", ["xgrammar", "outlines", "lm-format-enforcer"])
def test_digits_cannot_run_on(name):
    texts = ["0.30000000000000004", "1e-185", "1e279", "1" * 21, "0." + "3" * 19, "1e280", "1e1000"]
    assert Backend(name).admitted(JsonSchema({"type": "number"}), texts) == texts[:3]


@pytest.mark.parametrize(
    "pattern", ["(a|ab)(b|)", '[^b]*"{1,2}', "(a*\\n?)*b", '["-b]{2,}|\\\\+', "(é|[a\\-])?b{2}"]
)
def test_a_pattern_means_the_same_alone_and_in_a_string(name, pattern):
    backend, texts = Backend(name), texts_over('ab"\\\né', 3)
    expected = [text for text in texts if re.fullmatch(pattern, text)]
    assert backend.admitted(Regex(pattern), texts) == expected
    in_string = JsonSchema({"type": "string", "pattern": f"^({pattern})$"})
    written = [json.dumps(text, ensure_ascii=False) for text in texts]
    assert list(map(json.loads, backend.admitted(in_string, written))) == expected


@pytest.mark.parametrize("markers", [("ab",), ("aab",), ("aba",), ("aa", "bab"), ("abc", "b")])
def test_free_text_ends_at_the_first_marker(name, markers):
    texts = texts_over("abc", 6)
    constraint = Concat((FreeText(markers), Literal(markers[0])))
    expected = [
        text
        for text in texts
        if text.endswith(markers[0])
        and not any(text.startswith(markers, at) for at in range(len(text) - len(markers[0])))
    ]
    assert Backend(name).admitted(constraint, texts) == expected


def random_tree(chance, depth):
    """A tree and a regex for the same texts. Its one JSON value keeps guidance from using a single lexeme."""
    if not depth:
        value = Concat((Literal("<"), JsonSchema({"type": "string", "enum": [""]})))
        return chance.choice(
            [(Literal("a"), "a"), (Literal("ab"), "ab"), (Regex("b*"), "b*"), (value, '<""')]
        )
    (left, first), (right, second) = (random_tree(chance, depth - 1) for _ in range(2))
    least, most = chance.choice([(0, 1), (0, None), (1, None), (1, 2), (2, 2)])
    return chance.choice(
        [
            (Concat((left, right)), first + second),
            (Choice((left, right)), f"(?:{first}|{second})"),
            (Repeat(Concat((left, right)), least, most), f"(?:{first}{second}){{{least},{most or ''}}}"),
        ]
    )


def test_random_trees_match_their_regexes(name):
    backend, chance, texts = Backend(name), random.Random(0), texts_over(["a", "b", '<""'], 4)
    for _ in range(40):
        tree, regex = random_tree(chance, 3)
        assert backend.admitted(tree, texts) == list(filter(re.compile(regex).fullmatch, texts)), regex


@pytest.mark.parametrize("required", ["", "a", "c", "bd"])
def test_any_optional_properties_may_be_left_out(name, required):
    properties = {key: {"type": "null"} for key in "abcde"}
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }
    subsets = [keys for size in range(6) for keys in itertools.combinations("abcde", size)]
    texts = [json.dumps(dict.fromkeys(keys)) for keys in subsets]
    expected = [text for text, keys in zip(texts, subsets, strict=True) if set(required) <= set(keys)]
    assert Backend(name).admitted(JsonSchema(schema), [*texts, '{, "c": null}', '{"c": null,}']) == expected


@pytest.mark.parametrize(("least", "most"), [(0, 31), (3, 32), (32, 33), (33, 64), (70, 100), (65, None)])
@pytest.mark.parametrize("name", ["guidance", "xgrammar", "lm-format-enforcer"])
def test_long_strings_count_an_escape_as_one_character(name, least, most):
    schema = {"type": "string", "minLength": least} | ({"maxLength": most} if most else {})
    texts = [json.dumps(('a\né"' * 30)[:size]) for size in range(110)]
    assert Backend(name).admitted(JsonSchema(schema), texts) == texts[least : most and most + 1]


def test_strings_take_unicode_escapes_but_no_lone_surrogate(name):
    texts = [r'"\u00e9\ud83d\ude00"', r'"\ud83d"', r'"\u00g9"']
    assert Backend(name).admitted(JsonSchema({"type": "string"}), texts) == texts[:1]


@pytest.mark.parametrize(
    "data", [b"\xe0\x83", b"\xf0\x80", b"\xc0", b"\xed\xa0", b"\xf4\x90", b"\xff", b"\x80"]
)
def test_strings_hold_only_valid_utf8(name, data):
    matcher = Backend(name).compile(JsonSchema({"type": "string"})).matcher()
    assert not all(map(matcher.accept, b'"' + data))


def test_masks_over_a_real_vocabulary_agree_with_accept(name, vocabulary):
    backend = Backend(name, vocabulary)
    short = {"type": "string", "maxLength": 5}
    matcher = backend.compile(JsonSchema({"type": "array", "items": short, "maxItems": 2})).matcher()
    sample = [token for token in range(0, len(vocabulary.tokens), 23) if token not in vocabulary.special_ids]
    sample += vocabulary.starting_with(b'"')
    for token in vocabulary.encode('["é😀\\n", "hello"]'):
        allowed = backend.allowed(matcher)
        assert token in allowed and not allowed & vocabulary.special_ids
        assert [t for t in sample if t in allowed] == [t for t in sample if matcher.test_tokens([t])]
        assert matcher.accept(token)
    assert backend.allowed(matcher) == set(vocabulary.end_ids)


@pytest.mark.parametrize("name", ["guidance", "xgrammar"])
def test_forced_tokens_are_those_of_the_real_tokenizer(name, vocabulary):
    properties = {"first_name": {"type": "string"}, "is_internationally_known": {"type": "boolean"}}
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    matcher = Backend(name, vocabulary).compile(JsonSchema(schema, max_whitespace=0)).matcher()
    tokens, sampled = vocabulary.encode('{"first_name": "Ada", "is_internationally_known": true}'), 0
    while tokens:
        forced = list(matcher.forced_tokens())
        assert forced == tokens[: len(forced)]
        sampled += not forced
        for _ in forced or [None]:
            assert matcher.accept(tokens.pop(0))
    assert sampled <= 6


def test_an_open_object_takes_any_key_but_the_listed_ones(name):
    listed = ["a", "abb", 'b"']
    schema = {
        "type": "object",
        "properties": dict.fromkeys(listed, False),
        "additionalProperties": {"type": "null"},
    }
    texts = {json.dumps({key: None}): key for key in texts_over('ab"', 4)}
    assert Backend(name).admitted(JsonSchema(schema), texts) == [
        text for text in texts if texts[text] not in listed
    ]


@pytest.mark.parametrize("schema", [{}, {"type": "object"}])
def test_values_of_any_type_nest(name, schema):
    texts = ['{"a": [1, "x"], "b": {"c": null}}']
    assert Backend(name).admitted(JsonSchema(schema), texts) == texts
