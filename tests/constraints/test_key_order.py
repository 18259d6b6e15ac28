"""Keys come in the orders that `key_order` allows, each once, and the mask never leads into a dead end."""

import json
import random
import re
from contextlib import closing
from itertools import permutations

import jsonschema
import numpy as np
import pytest

from socore import ConstraintError
from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.compiler import Compiler
from socore._constraints.compiling.options import ConstraintOptions
from socore._constraints.decoding.bitmask import unpack
from socore._constraints.decoding.ending import shortest_ending
from socore._constraints.decoding.guide import Guide
from socore._plugins.registry import Registry
from socore.backend import Choice, Concat, FreeText, Grammar, JsonSchema, Literal, Regex, Repeat
from socore_grammar.testing.vocabulary import VOCABULARY
from tests.constraints.compiling import BACKENDS, INTEGER, PATIENCE, STRING, array, prepare, record

pytestmark = pytest.mark.slow

END = VOCABULARY.end_ids[0]
BOOLEAN = {"type": "boolean"}
QUERY = record(["table", "name"], table=STRING, offset=INTEGER, name=STRING, limit=INTEGER)
NESTED = record(["a"], a=INTEGER, ab=array(record(["y"], x=BOOLEAN, y=STRING)), é=STRING, **{'"': INTEGER})
TAGGED = {
    "anyOf": [
        record(tag={"const": "cat"}, data=record(["a"], a=INTEGER, b=INTEGER), c=STRING),
        record(["tag", "data"], tag={"const": "cats"}, data=record([], a=INTEGER, b=INTEGER), c=INTEGER),
    ]
}
PATTERNED = record(["a"], a=INTEGER, ab=STRING, c=BOOLEAN) | {"patternProperties": {"^ab[0-9]{3}$": INTEGER}}
OPEN = record(["b"], a=INTEGER, b=STRING) | {"additionalProperties": BOOLEAN}
COUNTED = record(["c"], a=INTEGER, b=INTEGER, c=STRING) | {"minProperties": 2, "maxProperties": 2}


@pytest.fixture(scope="module")
def small():
    """The real backends, over a small vocabulary whose tokens span JSON's punctuation."""
    config = StructuredOutputsConfig(text_checks=True, compile_timeout=PATIENCE)
    with closing(Compiler(Registry.discover(), config, VOCABULARY)) as compiler:
        yield compiler


@pytest.fixture(params=BACKENDS)
def on_backend(request, small):
    def on_backend(constraint, **options):
        return prepare(small, constraint, backend=request.param, disable_fallback=True, **options)

    return on_backend


def allowed(guide):
    """Return the tokens that may come next, making sure that `narrow` and `admits` agree on them."""
    row = np.empty(VOCABULARY.mask_words, np.int32)
    guide.fill_mask(row)
    admitted = [token for token in unpack(row) if guide.admits(token)]
    guide.narrow(row)
    assert unpack(row) == admitted, bytes(guide.text)
    return admitted


def written(prepared, text):
    """Return as much of the text as can be written, with `$` after it if the reply can end there."""
    guide = Guide(prepared)
    whole = all(guide.advance(byte) and not guide.fault for byte in text.encode())
    assert not guide.fault
    return guide.text.decode() + "$" * (whole and guide.complete() and not guide.finish())


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def unique(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


@pytest.mark.parametrize("order", ["required", "schema", "any"])
def test_exactly_the_promised_orders_can_be_written(on_backend, order):
    prepared, value = on_backend(QUERY, key_order=order), {"table": "t", "offset": 1, "name": "n", "limit": 2}
    assert prepared.checked_on_text == ()
    for keys in (keys for count in range(5) for keys in permutations(value, count)):
        required = [key for key in keys if key in QUERY["required"]]
        promised = {
            "required": required == QUERY["required"],
            "schema": len(required) == 2 and list(keys) == [key for key in value if key in keys],
            "any": len(required) == 2,
        }
        text = json.dumps({key: value[key] for key in keys})
        assert (written(prepared, text) == text + "$") == promised[order], text


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (NESTED, {"a": 1, "ab": [{"x": True, "y": "}"}, {"x": False, "y": '",'}], "é": "a", '"': 2}),
        (TAGGED, {"tag": "cat", "data": {"a": 1, "b": 2}, "c": "a"}),
        (TAGGED, {"tag": "cats", "data": {"b": 2}, "c": 3}),
        (PATTERNED, {"a": 1, "ab": "", "ab100": 2, "c": True}),
        (OPEN, {"a": 1, "b": "", "ab": True, "": False}),
        (COUNTED, {"b": 1, "c": ""}),
    ],
)
def test_shuffled_keys_are_written_as_they_come(on_backend, schema, value):
    prepared = on_backend(schema, key_order="any")
    for seed in range(6):
        rng, guide = random.Random(seed), Guide(prepared)
        text = json.dumps(shuffled(value, rng), ensure_ascii=False, indent=rng.choice([None, 1]))
        for token in VOCABULARY.encode(text):
            assert token in allowed(guide), (text, bytes(guide.text))
            assert guide.advance(token)
            assert not guide.fault
        assert END in allowed(guide)
        assert not guide.finish()


def repeats_a_made_up_key(text):
    """No mask prevents that: it is checked on the text, and repaired."""
    return re.search(rb'("ab[0-9]{3})".*\1', text, re.DOTALL)


@pytest.mark.parametrize("order", ["required", "any"])
@pytest.mark.parametrize("schema", [NESTED, TAGGED, PATTERNED, COUNTED])
def test_random_tokens_reach_a_valid_reply_with_no_repair(on_backend, schema, order):
    prepared, judge = on_backend(schema, key_order=order), jsonschema.Draft202012Validator(schema)
    weights = [300 if set(data) & set(b'"]},') else 1 for data in VOCABULARY.tokens]
    for seed in range(8):
        rng, guide = random.Random(seed), Guide(prepared)
        while END not in (tokens := allowed(guide)):
            plain = [t for t in tokens if not VOCABULARY.tokens[t].isspace() and t not in [*b"E\\"]] or tokens
            plain = [t for t in plain if not repeats_a_made_up_key(guide.text + VOCABULARY.tokens[t])]
            assert plain, bytes(guide.text)
            assert guide.advance(rng.choices(plain, [weights[token] for token in plain])[0])
            assert not guide.fault
        assert judge.is_valid(json.loads(guide.text, object_pairs_hook=unique)), bytes(guide.text)


@pytest.mark.parametrize(
    ("schema", "order", "kept", "refused"),
    [
        (QUERY, "required", '{"limit": 1, "', 'limit": 2'),
        (QUERY, "required", '{"', 'name": ""'),
        (QUERY, "required", '{"table": ""', "}"),
        (QUERY, "required", '{"limit": 1, "table": "", "offset": 1, "name": ""', ", "),
        (QUERY, "any", "{", "}"),
        (PATTERNED, "any", '{"ab": "", "a": 1, "ab', '": ""'),
        (PATTERNED, "any", '{"c": true, "', 'c": true'),
        (OPEN, "any", '{"a": 1, "a', '": 1'),
        (OPEN, "required", '{"a": 1, "', 'z": true'),  # or a model might make up keys for ever
        (TAGGED, "any", '{"data": {}, "tag": "cat', '"'),
        (TAGGED, "any", '{"data": {}, "c": ', '""'),
        (TAGGED, "any", '{"tag": "cat", "data": {"b": 1', "}"),
    ],
)
def test_the_text_stops_at_the_first_byte_that_leads_nowhere(on_backend, schema, order, kept, refused):
    assert written(on_backend(schema, key_order=order), kept + refused) == kept


def test_the_rules_hold_in_each_call_among_free_text(on_backend):
    arguments = JsonSchema(record([], a=INTEGER, b=INTEGER))
    call = Concat((Literal("<"), Regex("[0-9]+"), arguments, Literal(">")))
    prepared = on_backend(Concat((FreeText(("<",)), Repeat(call, 0, 2))))
    text = '{"a":1,"a":2} <7{"b":1,"a":2}><8{"a":1}>'
    assert written(prepared, text) == text + "$"
    assert written(prepared, '<7{"b":1,"b":2}>') == '<7{"b":1,"'


def test_a_barred_answer_does_not_come_back_through_a_call_that_begins_alike(on_backend):
    call = Concat((Literal('{"name": "cat", "arguments": '), JsonSchema(QUERY)))
    prepared = on_backend(Choice((call, JsonSchema(QUERY))))
    guide = Guide(prepared)
    assert all(map(guide.advance, b'{"name": "'))
    assert {VOCABULARY.tokens[token] for token in allowed(guide)} == {b"c", b"cat"}


def test_drafts_repairs_and_endings_keep_to_the_rules(on_backend):
    prepared, encode = on_backend(QUERY, key_order="any"), VOCABULARY.encode
    head = '{"limit": 1, "name": "a", "'
    guide = Guide(prepared)
    assert all(map(guide.step, encode(head)))
    assert [guide.fits(encode(key)) for key in ('table"', 'name"')] == [True, False]
    guide.rewind(1)
    assert guide.fits(encode('name"'))
    ending = shortest_ending(prepared, encode(head), 50)
    assert b"".join(VOCABULARY.tokens[token] for token in ending) == b'table":""}'


def test_an_object_with_nothing_to_reorder_is_left_to_the_grammar(small):
    assert prepare(small, record(a=INTEGER, b=STRING)).key_rules is None
    assert prepare(small, QUERY, key_order="schema").key_rules is None


@pytest.mark.parametrize(
    ("constraint", "backend", "reason"),
    [
        (JsonSchema(record([], a=INTEGER, next={"$ref": "#"})), "outlines", "limits recursion"),
        (Concat((Grammar('root ::= "a"', "gbnf"), Literal(":"), JsonSchema(QUERY))), "guidance", "a grammar"),
        (Concat((Regex(".*:"), JsonSchema(QUERY))), "xgrammar", "a regex"),
    ],
)
def test_an_order_that_cannot_be_lifted_is_reported_and_refused_only_under_any(
    small, constraint, backend, reason
):
    options = {"backend": backend, "disable_fallback": True}
    assert reason in prepare(small, constraint, **options).kept_in_order
    with pytest.raises(ConstraintError, match=f"cannot enforce `key_order`.*{reason}"):
        prepare(small, constraint, key_order="any", **options)


def test_hundreds_of_keys_are_freed_unless_their_subschemas_all_differ(small):
    alike = record([], **{f"k{n}": array(STRING) for n in range(1000)})
    assert written(prepare(small, alike), '{"k999": [], "k0": []}').endswith("$")
    different = record([], **{f"k{n}": {"const": n} for n in range(300)})
    assert "too long to compile" in prepare(small, different).kept_in_order


def test_a_grammar_that_is_too_large_in_any_order_is_compiled_in_the_schemas():
    config = StructuredOutputsConfig(backend="outlines", backend_options={"outlines": {"max_states": 200}})
    schema = record(["table"], table=STRING, offset=INTEGER)
    with closing(Compiler(Registry.discover(), config, VOCABULARY)) as compiler:
        report = compiler.check(JsonSchema(schema), ConstraintOptions(disable_fallback=True)).result(PATIENCE)
    assert report["servable"]
    assert "max_states" in report["kept_in_order"]
