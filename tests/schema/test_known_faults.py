"""Kinds of schema that other servers get wrong, on each real backend alone."""

import pytest

from socore._constraints.coverage import SchemaWalker
from socore._errors import ConstraintError
from tests.constraints.compiling import prepare
from tests.schema.fitting import DRAFT_7
from tests.schema.fitting import record as open_record

pytestmark = pytest.mark.slow

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
DIGIT = WHOLE | {"minimum": 0, "maximum": 9}


def record(**properties):
    return open_record(**properties) | {"additionalProperties": False}


def option(depth):
    return {"oneOf": [record(deeper=option(depth - 1)), record(end=DIGIT)]} if depth else DIGIT


CASES = {
    "bounds beyond 32 bits": (WHOLE | {"minimum": 2**33, "maximum": 2**34}, [2**33], [2**33 - 1, 2**34 + 1]),
    "zod's bounds on a plain integer": (WHOLE | {"minimum": 1 - 2**53, "maximum": 2**53 - 1}, [-7], [2**53]),
    "a group that captures nothing": (TEXT | {"pattern": "^(?:up|down)\\d$"}, ["up1"], ["up", "up٣"]),
    "a NUL in a pattern": (TEXT | {"pattern": "^a\0$"}, ["a\0"], ["a"]),
    "a needless escape": (TEXT | {"pattern": r"^hi\!\/$"}, ["hi!/"], ["hi"]),
    "a pattern without anchors": (TEXT | {"pattern": "[0-9]"}, ["room 4b"], ["room"]),
    "a pattern with lengths": (
        TEXT | {"pattern": "^[x-z]+$", "minLength": 2, "maxLength": 3},
        ["xyz"],
        ["x", "xyzx", "ab"],
    ),
    "Pydantic's decimal": (TEXT | {"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}, ["-1.5"], ["-.", "1e3"]),
    "keywords without a type": ({"pattern": "^[a-f]+$", "maxLength": 2}, ["ab", 100], ["abc", "z"]),
    "allOf of a type and a bound": ({"allOf": [WHOLE, {"minimum": 2}]}, [2], [1, "2"]),
    "allOf of objects": (
        {"allOf": [open_record(a=DIGIT), open_record(b=DIGIT)]},
        [{"a": 1, "b": 2}],
        [{"a": 1}],
    ),
    "a set of few values": (
        {"type": "array", "items": {"enum": ["x", "y"]}, "uniqueItems": True},
        [["y", "x"]],
        [["x", "x"]],
    ),
    "a set of any strings": (
        {"type": "array", "items": TEXT, "uniqueItems": True},
        [["a", "b"]],
        [["a", "a"]],
    ),
    "nested oneOf": (option(6), [{"deeper": {"end": 1}}], [{"deeper": 1}, {}]),
    "recursion": (
        record(kids={"type": "array", "items": {"$ref": "#"}}),
        [{"kids": [{"kids": []}]}],
        [{"kids": [1]}],
    ),
    "a large maxLength": (TEXT | {"maxLength": 3000}, ["a" * 40], ["a" * 3001]),
    "nested bounded arrays": (
        {"type": "array", "maxItems": 2, "items": {"type": "array", "minItems": 1, "items": DIGIT}},
        [[], [[1], [2, 3]]],
        [[[]], [[1], [1], [1]]],
    ),
    "escapes in a bounded string": (TEXT | {"maxLength": 3}, ['"\n\\'], ["\n\n\n\n"]),
    "control characters in keys and values": (
        record(**{"a\tb": {"enum": ["c\nd"]}}),
        [{"a\tb": "c\nd"}],
        [{"a b": "c\nd"}],
    ),
    "wide characters": (record(色={"enum": ["赤", "🦊"]}), [{"色": "🦊"}], [{"色": "青"}]),
    "a map": ({"type": "object", "additionalProperties": DIGIT}, [{}, {"bolts": 1, "nuts": 2}], [{"a": 10}]),
    "any JSON": ({}, [None, "a", [1.5], {"a": True}], []),
    "a zod tuple": (
        {"$schema": DRAFT_7, "type": "array", "items": [TEXT, DIGIT], "additionalItems": False},
        [["a", 1]],
        [["a", 1, 1]],
    ),
    "a calendar date": (TEXT | {"format": "date"}, ["2024-02-29"], ["2023-02-29"]),
    "a private option": (DIGIT | {"not": {"const": 3}, "x-guidance": {"lenient": True}}, [2, 4], [3]),
}


@pytest.mark.parametrize(("raw", "valid", "invalid"), CASES.values(), ids=CASES)
def test_valid_values_can_be_written_and_invalid_ones_cannot(alone, raw, valid, invalid):
    prepared = prepare(alone, raw, disable_additional_properties=False)
    assert [stop for value in valid if (stop := SchemaWalker.walk(prepared, value))] == []
    assert [value for value in invalid if not SchemaWalker.walk(prepared, value)] == []


def test_a_refusal_keeps_its_pointer_on_the_way_out_of_the_worker(alone):
    with pytest.raises(ConstraintError, match="does not point") as caught:
        prepare(alone, record(a={"$ref": "#/$defs/gone"}))
    assert caught.value.pointer == "/properties/a/$ref"
