"""Large and tangled schemas end in a normal form of a modest size, or in a refusal that names the limit."""

import json

import jsonschema_rs
import pytest

from socore._errors import ConstraintError
from tests.schema.fitting import checked, lowered, record

NULL = {"type": "null"}


def chain(length, link, end=NULL):
    definitions = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": definitions | {f"d{length}": end}}


def nested(depth, wrap):
    schema = NULL
    for _ in range(depth):
        schema = wrap(schema)
    return schema


EXACT = {
    "a chain of arrays": lambda: chain(2000, lambda rest: {"type": "array", "items": rest}),
    "deep objects": lambda: nested(100, lambda inner: record(a=inner)),
    "anyOf doubled": lambda: chain(40, lambda rest: {"anyOf": [rest, rest]}),
    "allOf doubled": lambda: chain(30, lambda rest: {"allOf": [record(a=rest), record(a=rest, b=rest)]}),
    "nested oneOf": lambda: nested(40, lambda inner: {"oneOf": [record(a=inner), record(b=NULL)]}),
    "a long enum": lambda: {"enum": [f"v{n}" for n in range(10_000)], "maxLength": 4},
    "many constants": lambda: {"oneOf": [{"const": n} for n in range(2000)]},
    "many tags": lambda: {"oneOf": [record(kind={"const": n}) for n in range(600)]},
    "a long allOf": lambda: {"allOf": [record(**{f"k{n}": NULL}) for n in range(1000)]},
}


@pytest.mark.parametrize("name", EXACT)
def test_the_normal_form_grows_no_faster_than_the_schema(name):
    raw = EXACT[name]()
    result = lowered(raw, closed=True)
    assert result.exact
    assert len(json.dumps(result.schema)) < 3 * len(json.dumps(raw))


def test_logic_that_would_multiply_out_too_far_is_left_to_the_checks():
    result = lowered({"type": "object", "dependentRequired": {f"a{n}": [f"b{n}"] for n in range(40)}})
    assert checked(result) == [("dependentRequired", "/dependentRequired")]
    assert len(result.schema["anyOf"]) <= 48
    grammar = jsonschema_rs.validator_for(result.schema)
    assert grammar.is_valid({"a39": 1, "b39": 1})
    assert not grammar.is_valid({"a0": 1})


def test_a_pattern_with_a_huge_automaton_is_left_to_the_checks():
    assert checked(lowered({"not": {"pattern": "a.{30}$"}})) == [("not", "/not")]


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (lambda: chain(2000, lambda rest: {"allOf": [rest]}), "more than 128 references"),
        (lambda: nested(300, lambda inner: {"items": inner}), "nested more than 240"),
        (lambda: {"const": nested(5000, lambda inner: [inner])}, "nested too deeply"),
    ],
)
def test_a_schema_past_a_limit_is_refused(raw, words):
    with pytest.raises(ConstraintError, match=words):
        lowered(raw())
