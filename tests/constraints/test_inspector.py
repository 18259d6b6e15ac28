import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socore._constraints.decoding.checks.json_text import MAX_DEPTH
from socore.backend import Choice, Literal, Regex
from tests.constraints.compiling import INTEGER, STRING, Inspecting, array, first_fault, prepare, record

pytestmark = pytest.mark.slow

ODD = {"type": "integer", "not": {"multipleOf": 2}}
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**20), 10**20)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)


def fault_in(compiler, constraint, text, **options):
    return first_fault(Inspecting(prepare(compiler, constraint, **options)), text)


def held_back(compiler, constraint, text):
    inspector = Inspecting(prepare(compiler, constraint))
    assert inspector.feed(text.encode()) is None
    return text[inspector.settled :]


@seeded
@given(json_values, st.booleans(), st.sampled_from([None, 1]), st.randoms(use_true_random=True))
def test_any_json_passes_however_it_is_cut_up_and_rewound(compiler, value, ascii_only, indent, random):
    text = json.dumps(value, ensure_ascii=ascii_only, indent=indent).encode()
    inspector, at = Inspecting(prepare(compiler, {})), 0
    while at < len(text):
        size = random.randint(1, 6)
        assert inspector.feed(text[at : at + size]) is None
        at = min(at + size, len(text))
        if size == 1:
            inspector.feed(random.choice([b'"', b"]", b', "": 1}', b"7"]))
            inspector.finish()
            inspector.rewind(at := random.randint(max(at - 2, 0), at))
    assert inspector.finish() is None


def strictly_json(data):
    def pairs(items):
        return dict(items) if len(dict(items)) == len(items) else float("nan")

    try:
        json.dumps(
            json.loads(data.decode(), object_pairs_hook=pairs), allow_nan=False, ensure_ascii=False
        ).encode()
    except ValueError:
        return False
    return data == data.strip()


@seeded
@given(
    json_values, st.integers(0, 200), st.sampled_from([b"", *(bytes([n]) for n in b'"\\,:]}[{.e-0d \n\xff')])
)
def test_damaged_json_passes_only_if_a_strict_parser_takes_it(compiler, value, at, byte):
    text = json.dumps(value).encode()
    text = text[: at % len(text)] + byte + text[at % len(text) + 1 :]
    fault = fault_in(compiler, {}, text)
    assert (fault is None) == strictly_json(text) or fault.keyword == "number"


@pytest.mark.parametrize(
    ("text", "keyword", "kept", "excluded"),
    [
        ('["a\tb"]', "syntax", '["a', "\n"),
        ('["\\x"]', "syntax", '["\\', "x"),
        ('["\\ud83d!"]', "syntax", '["', "\\ud8"),
        ('["\\udc00"]', "syntax", '["', "\\udc"),
        ("[NaN]", "syntax", "[", "N"),
        ("[01]", "syntax", "[0", "1"),
        ("[1,]", "syntax", "[1,", "]"),
        ("[1] ", "constraint", "[1]", "\n"),
        ('{"a": 1, "b": 2, "\\u0062": 3}', "duplicate key", '{"a": 1, "b": 2, ', '"a"'),
        ("[" + " " * 33, "whitespace", "[" + " " * 32, "\n"),
        ("[" + "1" * 33, "number", "[" + "1" * 32, "7"),
        ("[0." + "1" * 33, "number", "[0." + "1" * 32, "7"),
        ("[1e999]", "number", "[1e99", "7"),
        ("[1e-9999]", "number", "[1e-999", "7"),
        ("[" * (MAX_DEPTH + 1), "depth", "[" * MAX_DEPTH, "{"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_what_no_schema_allows(compiler, text, keyword, kept, excluded):
    fault = fault_in(compiler, {}, text)
    assert (fault.keyword, text[: fault.start]) == (keyword, kept)
    assert excluded.encode() in fault.excluded


def test_an_unfinished_text_may_only_not_end_yet(compiler):
    inspector = Inspecting(prepare(compiler, {}))
    inspector.feed(b"[1")
    fault = inspector.finish()
    assert (fault.start, fault.excluded, fault.replacements) == (2, (), ())
    assert inspector.feed(b"]") is None
    assert inspector.finish() is None


def test_the_limits_follow_the_request(compiler):
    assert fault_in(compiler, {}, "[1,  2]", disable_any_whitespace=True).keyword == "whitespace"
    assert fault_in(compiler, {}, "[" + " " * 100 + "]", whitespace_pattern=" *") is None
    assert fault_in(compiler, {"const": 10**60}, str(10**60)) is None
    assert fault_in(compiler, {"type": "integer", "minimum": 1e50}, str(10**51)) is None


@pytest.mark.parametrize(
    ("schema", "text", "keyword"),
    [
        ({"maximum": 1}, "1.00000000000000000000001", "maximum"),
        ({"exclusiveMaximum": 1}, "0.99999999999999999999999", "exclusiveMaximum"),
        ({"maximum": 10**25}, str(10**25 + 1), "maximum"),
        ({"multipleOf": 0.01}, "19.99", None),
        ({"maximum": 0.1}, "1e-1", None),
    ],
)
def test_a_number_must_be_valid_both_as_written_and_as_a_double(compiler, schema, text, keyword):
    inspector = Inspecting(prepare(compiler, {"type": "number", **schema}))
    fault = inspector.feed(text.encode()) or inspector.finish()
    assert (fault and fault.keyword) == keyword


@pytest.mark.parametrize(
    ("constraint", "text", "keyword", "pointer"),
    [
        (record(n={"type": "integer", "maximum": 5}), '{"n": 6}', "maximum", "/properties/n/maximum"),
        (record(a=STRING), "{}", "required", "/required"),
        (Regex(r"\d+"), "\u0663", "regex", ""),
        (Regex("a+"), "aa\n", "regex", ""),
        (Choice((Literal("yes"), Literal("no"))), "maybe", "constraint", ""),
        (Choice((Literal("yes"), Literal("no"))), "ye", "constraint", ""),
    ],
)
def test_the_final_check_catches_what_a_grammar_should_have(compiler, constraint, text, keyword, pointer):
    inspector = Inspecting(prepare(compiler, constraint))
    fault = inspector.feed(text.encode()) or inspector.finish()
    assert (fault.keyword, fault.pointer) == (keyword, pointer)


def test_a_choice_may_be_the_beginning_of_another(compiler):
    for text in ("", "a", "abc"):
        assert fault_in(compiler, Choice((Literal("abc"), Literal(""), Literal("a"))), text) is None


@pytest.mark.parametrize(
    ("items", "repeats"),
    [
        ("1, 1.0", True),
        ('{"a": 1, "b": 2}, {"b":2,"a":1}', True),
        ('"a", "\\u0061"', True),
        ("1, true", False),
    ],
)
def test_items_are_equal_by_value(compiler, items, repeats):
    fault = fault_in(compiler, {"type": "array", "uniqueItems": True}, f"[{items}]")
    assert (fault and fault.keyword) == ("uniqueItems" if repeats else None)


def test_a_value_is_checked_as_soon_as_it_closes(compiler):
    inspector = Inspecting(prepare(compiler, record(n=array(ODD), rest=STRING)))
    fault = inspector.feed(b'{"n": [1, 4,')
    assert (fault.keyword, fault.pointer, fault.start) == (
        "not",
        "/properties/n/items/not",
        len('{"n": [1, '),
    )
    assert "/n/1" in fault.message


@pytest.mark.parametrize(
    ("schema", "text", "held"),
    [
        (record(a=array(STRING), ab=INTEGER), '{"a": ["x", "y', ""),
        (record(a=array(STRING), ab=INTEGER), '{"a": [], "a', ""),
        (record(a=array(STRING), ab=INTEGER), '{"a": [], "ab": 12', ""),
        ({"type": "object"}, '{"first', ""),
        ({"type": "object"}, '{"a": 1, "b', ', "b'),
        ({"type": "object"}, '{"a": 1, "b": "long', ""),
        (array(STRING, uniqueItems=True), '["first', ""),
        (array(STRING, uniqueItems=True), '["a", "b", "c', ', "c'),
        (record(n=ODD, s=STRING), '{"n": 12', "12"),
        (record(n=ODD, s=STRING), '{"n": 13, "s": "x', ""),
        (record(s=STRING, v=array(INTEGER, contains=ODD)), '{"s": "x", "v": [2, 4', "[2, 4"),
        (STRING, '"a\\ud83d', "\\ud83d"),
        (Regex("[a-z]+"), "abc", ""),
        (Regex("[a-z]+(?<!s)"), "abc", "abc"),
    ],
)
def test_a_stream_holds_only_what_awaits_a_check(compiler, schema, text, held):
    assert held_back(compiler, schema, text) == held


def doubled(keyword, last):
    """A schema that reaches `last` in 2**40 ways."""
    links = {f"d{n}": {keyword: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    return {"$defs": links | {"d40": last}, "$ref": "#/$defs/d0"}


BRANCHING = {"anyOf": [record(a={"$ref": "#"}), record(["a"], a={"$ref": "#"}, b=STRING), {"type": "null"}]}


@pytest.mark.parametrize(
    ("schema", "text"),
    [(doubled("anyOf", STRING), "1"), (BRANCHING, '{"a":' * 40 + "1" + "}" * 40)],
    ids=["references", "recursion"],
)
def test_a_failure_that_would_take_for_ever_to_explain_is_still_reported(compiler, schema, text):
    inspector = Inspecting(prepare(compiler, schema))
    fault = inspector.feed(text.encode()) or inspector.finish()
    assert fault.excluded or fault.replacements


def test_a_pattern_that_backtracks_for_ever_counts_as_broken(compiler):
    assert fault_in(compiler, Regex(r"(a+)+\1b"), "a" * 60).keyword == "regex"
