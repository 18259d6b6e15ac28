"""By default an object is written with the keys that its schema lists, in their order."""

import pytest

from tests.schema.fitting import admits, lowered, record

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
A, B = record(a=WHOLE), record(b=WHOLE)
MAYBE_A = {"type": "object", "properties": {"a": WHOLE}}

# Every value here is valid: the first list can be written with objects closed, and the second cannot.
CASES = {
    "listed keys": (A, [{"a": 1}], [{"a": 1, "z": 1}]),
    "no parameters": ({"type": "object", "properties": {}}, [{}], [{"z": 1}]),
    "nested": (record(x={"items": A}), [{"x": [{"a": 1}]}], [{"x": [{"a": 1, "z": 1}]}]),
    "a free-form object": ({"type": "object"}, [{"z": 1}], []),
    "open on purpose": (A | {"additionalProperties": True}, [{"a": 1, "z": 1}], []),
    "allOf": ({"allOf": [A, B]}, [{"a": 1, "b": 1}], [{"a": 1, "b": 1, "z": 1}]),
    "a reference with siblings": ({"$ref": "#/$defs/a", "$defs": {"a": A}} | B, [{"a": 1, "b": 1}], []),
    "anyOf beside properties": (
        record(c=WHOLE) | {"anyOf": [A, B]},
        [{"c": 1, "a": 1}, {"c": 1, "b": 1}],
        [{"c": 1, "a": 1, "z": 1}],
    ),
    "an unlisted required key": (MAYBE_A | {"required": ["b"]}, [{"b": None}], [{"b": 1, "z": 1}]),
    "minProperties that the list meets": (MAYBE_A | {"minProperties": 1}, [{"a": 1}], [{"z": 1}]),
    "minProperties that it cannot": (MAYBE_A | {"minProperties": 2}, [{"a": 1, "z": 1}], []),
    "minProperties that a pattern meets": (
        MAYBE_A | {"patternProperties": {"^x": TEXT}, "minProperties": 2},
        [{"x1": "", "x2": ""}],
        [{"a": 1, "z": 1}],
    ),
    "minProperties that a pattern cannot": (
        MAYBE_A | {"patternProperties": {"^x$": TEXT}, "minProperties": 3},
        [{"a": 1, "x": "", "z": 1}],
        [],
    ),
    "minProperties and an impossible key": (
        {"type": "object", "properties": {"a": WHOLE, "b": {"enum": []}}, "minProperties": 2},
        [{"a": 1, "z": 1}],
        [],
    ),
    "patternProperties": (MAYBE_A | {"patternProperties": {"^x": TEXT}}, [{"a": 1, "x1": ""}], [{"z": 1}]),
    "propertyNames": (MAYBE_A | {"propertyNames": {"maxLength": 1}}, [{"z": 1}], []),
    "a dependency": (A | {"dependentRequired": {"a": ["b"]}}, [{"a": 1, "b": 1}], [{"a": 1, "b": 1, "z": 1}]),
    "then": (A | {"if": record(a={"const": 1}), "then": B}, [{"a": 1, "b": 1}, {"a": 2}], [{"a": 2, "z": 1}]),
    "options that only another key sets apart": (
        {"type": "object", "oneOf": [{"properties": {"a": TEXT}}, {"properties": {"b": TEXT}}]},
        [{"a": "", "b": 1}],
        [],
    ),
    "properties without a type": ({"properties": {"a": WHOLE}}, [{"a": 1}], ["text", 1]),
    "an option that is no object": ({"anyOf": [{"properties": {"a": WHOLE}}, TEXT]}, [{"a": 1}, "text"], [1]),
    "contains": (
        {"type": "array", "contains": {"const": 1}},
        [[1], [0, 0, 0, 0, 1, 0, 0]],
        [[0, 0, 0, 0, 0, 1]],
    ),
}


@pytest.mark.parametrize(("raw", "kept", "left_out"), CASES.values(), ids=CASES)
def test_closing_leaves_out_only_what_nobody_asked_for(raw, kept, left_out):
    closed, opened = lowered(raw, closed=True), lowered(raw)
    assert closed.exact
    assert [value for value in kept + left_out if admits(closed, value)] == kept
    assert all(admits(opened, value) for value in kept + left_out)


def test_a_schema_under_not_or_if_is_not_closed():
    both = record(a=WHOLE, b=WHOLE)
    one = {"properties": {"a": {"const": 1}}}
    for raw in (both | {"not": one}, both | {"if": one, "then": False}):
        result = lowered(raw, closed=True)
        assert admits(result, {"a": 2, "b": 1})
        assert not admits(result, {"a": 1, "b": 1})


def test_keys_that_a_checked_keyword_needs_can_be_written():
    pairs = {f"a{n}": [f"b{n}"] for n in range(10)}
    result = lowered({"properties": dict.fromkeys(pairs, WHOLE), "dependentRequired": pairs}, closed=True)
    assert not result.exact
    assert admits(result, {"a0": 1, "b0": 1, "a9": 1, "b9": 1})
    assert not admits(result, {"a0": 1, "b0": 1, "z": 1})


def test_keys_come_in_the_order_in_which_the_schema_lists_them():
    raw = {"required": ["z", "m"], "allOf": [B, A], "properties": {"m": WHOLE, "c": WHOLE, "a": WHOLE}}
    assert list(lowered(raw, closed=True).schema["properties"]) == ["b", "a", "m", "c", "z"]
