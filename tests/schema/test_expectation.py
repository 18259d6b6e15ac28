"""What a schema allows at each place in a reply."""

import pickle

import pytest

from socore import ConstraintError
from socore._constraints.analysis.schema.lowering import lower

TEXT = {"type": "string"}
QUOTE = TEXT | {"x-quote": True}


def expectation(schema):
    return pickle.loads(pickle.dumps(lower(schema, lambda _: (), close_objects=True).expectation))


def test_a_place_is_the_union_of_its_alternatives():
    cat = {"properties": {"kind": {"const": "cat"}, "age": {"type": "integer"}}, "required": ["kind", "age"]}
    dog = {"properties": {"kind": {"enum": ["dog", "cat"]}, "age": {"type": "null"}, "name": TEXT}}
    root = expectation({"type": "object", "anyOf": [cat, dog]})
    assert root.kinds == {"object"}
    assert root.child("kind").options == ("cat", "dog")
    assert root.child("age").kinds == {"number", "null"}
    assert [root.required(key) for key in ("age", "name")] == [True, False]
    assert [root.child(key).free_text for key in ("name", "kind")] == [True, False]
    assert not root.child("unlisted").kinds
    assert not root.child("unlisted").child(0).kinds
    assert not root.has_quotes


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer", "maximum": 100}, [100, -3], [250, 0.75, "1", True, None]),
        ({"type": ["string", "null"], "format": "date"}, ["2024-03-12", None], ["12 March", "2023-02-29"]),
        ({"type": "string", "pattern": r"^\d+", "maxLength": 3}, ["1ab"], ["ab", "1abc"]),
        ({"type": "string", "format": "regex"}, ["a+"], ["("]),
        ({"enum": ["a", 1]}, ["a", 1], ["b", True]),
    ],
)
def test_scalars_are_tested_against_all_that_is_asked_of_them(schema, good, bad):
    place = expectation(schema)
    assert [value for value in good + bad if place.accepts(value)] == good
    assert not place.free_text


def test_recursion_tuples_patterns_and_constants_can_be_walked():
    pair = {"type": "array", "prefixItems": [TEXT, {"$ref": "#"}], "maxItems": 2}
    root = expectation({"properties": {"pair": pair}, "patternProperties": {"^x": {"const": {"a": [7]}}}})
    assert root.child("pair").child(1) is root
    assert not root.child("pair").child(2).kinds
    assert root.child("x1").child("a").child(0).options == (7,)
    assert expectation({}).child("a").child(3).free_text


def test_quotes_are_found_wherever_generators_put_them():
    quoted = {
        "plain": QUOTE,
        "beside": {"anyOf": [TEXT, {"type": "null"}], "x-quote": True},
        "inside": {"anyOf": [QUOTE, {"type": "null"}]},
        "referred": {"$ref": "#/$defs/quote"},
        "at_reference": {"$ref": "#/$defs/text", "x-quote": True},
        "merged": {"allOf": [TEXT, {"x-quote": True}]},
    }
    others = {"shared": {"$ref": "#/$defs/text"}, "list": {"type": "array", "items": TEXT, "x-quote": True}}
    root = expectation({"properties": quoted | others, "$defs": {"quote": QUOTE, "text": TEXT}})
    assert root.has_quotes
    assert all(root.child(key).quote for key in quoted)
    assert root.child("list").child(5).quote
    assert not root.child("shared").quote


def test_a_quote_mark_with_an_unknown_value_is_refused():
    with pytest.raises(ConstraintError, match="#/x-quote must be true, false or"):
        expectation(TEXT | {"x-quote": "yes"})
