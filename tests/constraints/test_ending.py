import json
import re

import jsonschema
import pytest

from socore._constraints.decoding.ending import shortest_ending
from socore.backend import Choice, Concat, FreeText, Grammar, JsonSchema, Literal, Regex, SpecialToken
from tests.constraints.compiling import BACKENDS, INTEGER, STRING, array, prepare, record

pytestmark = pytest.mark.slow

PERSON = record(
    ["name", "age", "tags"],
    name=STRING,
    nickname=STRING,
    age={"type": "integer", "minimum": 18, "maximum": 99},
    tags=array({"enum": ["a long tag", "x"]}, minItems=1),
)


@pytest.fixture
def complete(compiler, vocabulary):
    def complete(constraint, head="", limit=200, **options):
        tokens = vocabulary.encode(head) if isinstance(head, str) else head
        ending = shortest_ending(prepare(compiler, constraint, **options), tokens, limit)
        if ending is None:
            return None
        assert len(ending) <= limit
        return b"".join(vocabulary.tokens[token] for token in (*tokens, *ending)).decode()

    return complete


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_cut_of_a_reply_can_be_completed(complete, vocabulary, backend):
    tokens = vocabulary.encode(
        '{\n  "name": "Zoë 🦊\\n", "nickname": "Z", "age": 42, "tags": ["a long tag", "x"]}'
    )
    for count in range(len(tokens) + 1):
        text = complete(PERSON, tokens[:count], backend=backend, disable_fallback=True)
        jsonschema.validate(json.loads(text), PERSON)


@pytest.mark.parametrize(
    ("constraint", "head", "whole"),
    [
        (PERSON, '{"name": "Al', '{"name": "Al","age":18,"tags":["x"]}'),
        ({}, '{"a": [[1, {"b": "c', '{"a": [[1, {"b": "c"}]]}'),
        (record(a={"type": "number"}, b={"type": "number"}), "", '{"a":0,"b":0}'),
        (record(kids=array({"$ref": "#"})), '{"kids": [{', '{"kids": [{"kids":[]}]}'),
        (Choice((Literal("a long answer"), Literal("no"))), "", "no"),
        (Regex("[a-z]+"), "done", "done"),
        (Regex(".*END"), "The", "TheEND"),
        (Regex(r".*No\. \d{3}"), "The", "TheNo. 000"),
        (STRING | {"pattern": r"(INV|PO)-\d{4}"}, '"An order', '"An orderPO-0000"'),
        (STRING | {"pattern": "\0z"}, '"A', r'"A\u0000z"'),
        (Grammar('root ::= "(" root ")" | [0-9]', "gbnf"), "(((", "(((0)))"),
        (Concat((FreeText(("</a>",)), Literal("</a>"), JsonSchema(INTEGER))), "Well", "Well</a>0"),
        (Concat((FreeText(), SpecialToken(1), JsonSchema(STRING))), "Well", 'Well<|im_start|>""'),
    ],
)
def test_the_ending_is_short(complete, constraint, head, whole):
    assert complete(constraint, head) == whole


def test_one_line_keeps_its_separators(complete):
    assert complete(record(a=STRING, b=INTEGER), "{", disable_any_whitespace=True) == '{"a": "", "b": 0}'


@pytest.mark.parametrize(
    "schema",
    [
        STRING | {"minLength": 100},
        record(**{name: STRING | {"format": name} for name in ("email", "date-time", "uuid", "uri", "ipv4")}),
        array(STRING, uniqueItems=True, minItems=4),
        array(INTEGER | {"not": {"multipleOf": 2}}, minItems=3),
        {"type": "object", "minProperties": 3},
        INTEGER | {"minimum": 5000, "multipleOf": 7},
        {"anyOf": [record(left={"$ref": "#"}, right={"$ref": "#"}), {"type": "null"}]},
        STRING | {"pattern": r"^([a-z]{2})-\1$"},
    ],
)
def test_the_ending_passes_the_checks_on_the_text(complete, schema):
    jsonschema.validate(json.loads(complete(schema)), schema, format_checker=jsonschema.FormatChecker())


def test_a_regex_with_loops_is_completed(complete):
    pattern = r"[a-z]+(\.[a-z]+)*@([a-z]+\.)+[a-z]{2,}"
    assert re.fullmatch(pattern, complete(Regex(pattern), "ann"))


def test_the_limit_counts_tokens_as_the_tokenizer_would_write_them(complete):
    assert complete(Literal("Hello world"), limit=2) == "Hello world"
    assert complete(Literal("Hello world"), limit=1) is None


def test_a_text_that_is_already_at_fault_has_no_ending(complete):
    assert complete(array(INTEGER, uniqueItems=True), "[1, 1,") is None
