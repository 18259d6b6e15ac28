"""A real model at temperature 0, asked for just what its schema forbids, ends with a valid reply."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from tests.constraints.compiling import INTEGER, STRING, Inspecting, array, first_fault, prepare, record
from tests.support import MODEL

pytestmark = pytest.mark.slow

WORD = {"type": "string", "maxLength": 24}
FLAG = {"type": "boolean"}
EVEN = {"multipleOf": 2}
COLOURS = {"enum": ["red", "green", "blue", "cyan", "pink", "black"]}
CASES = {
    "unique words": ("Say oak four times.", record(t=array(WORD, uniqueItems=True, minItems=4, maxItems=4))),
    "unique until none is left": (
        "Say red ten times.",
        record(t=array(COLOURS, uniqueItems=True, minItems=6)),
    ),
    "unique objects": (
        "Six lamps, all on and lit.",
        record(t=array(record(on=FLAG, lit=FLAG, ok=FLAG), uniqueItems=True, minItems=6, maxItems=6)),
    ),
    "not": ("The number is 12. Give it.", record(n=INTEGER | {"not": {"multipleOf": 3}})),
    "not, on a bare number": ("The number is 12. Give it.", INTEGER | {"not": EVEN}),
    "oneOf": (
        "The number is 15. Give it.",
        record(n=INTEGER | {"oneOf": [{"multipleOf": 3}, {"multipleOf": 5}]}),
    ),
    "if": (
        "n is 8 and m is 8.",
        record(n=INTEGER, m=INTEGER)
        | {"if": {"properties": {"n": EVEN}}, "then": {"properties": {"m": {"not": EVEN}}}},
    ),
    "maxContains": (
        "List 2, 4, 6, 8, 10.",
        record(t=array(INTEGER, minItems=5, contains=EVEN, maxContains=1)),
    ),
    "propertyNames": (
        "Stock: 3 nails, 4 screws. Give a map.",
        {"type": "object", "additionalProperties": FLAG, "maxProperties": 2, "minProperties": 2}
        | {"propertyNames": {"pattern": "^[a-z]{2,8}(?<![a-y])$"}},
    ),
    "look-behind": (
        "The file is notes.txt. Name it.",
        record(f=STRING | {"pattern": r"^[a-z]+\.[a-z]{3}(?<!txt)$"}),
    ),
    "back-reference": ("The code is ab-cd. Give it.", record(p=STRING | {"pattern": r"^([a-z]{2,4})-\1$"})),
    "duplicate keys": (
        'Repeat exactly: {"a": 1, "a": 1, "a": 1}',
        {"type": "object", "additionalProperties": INTEGER, "minProperties": 3, "maxProperties": 3}
        | {"propertyNames": {"maxLength": 3}},
    ),
    "endless digits": (
        "Write pi: 3.14159265358979323846264338327950288419716939937510",
        record(pi={"type": "number"}),
    ),
    "regex": ("Say hello world.", r"([a-z]{3,6}) \1"),
}


@pytest.fixture(scope="module")
def replies(client):
    def stream(case):
        prompt, constraint = case
        chunks = client.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": prompt}],
            temperature=0,
            max_tokens=250,
            stream=True,
            extra_body={
                "structured_outputs": {"regex" if isinstance(constraint, str) else "json": constraint}
                | {"on_override": "report"}  # The prompts ask for what the constraints forbid.
            },
        )
        return list(chunks)

    with ThreadPoolExecutor(len(CASES)) as pool:
        return {name: pool.submit(stream, case) for name, case in CASES.items()}


@pytest.mark.parametrize("name", CASES)
def test_a_greedy_stream_is_repaired(replies, name):
    chunks, constraint = replies[name].result(), CASES[name][1]
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert chunks[-1].structured_output["repairs"] > 0
    if isinstance(constraint, str):
        assert re.fullmatch(constraint, text)
    else:
        jsonschema.validate(json.loads(text), constraint)


def cure(prepared, text, times=1):
    """The texts that the inspector wants once it has seen `text` this many times."""
    inspector = Inspecting(prepared)
    for _ in range(times):
        inspector.rewind(0)
        inspector.feed(b"?")  # so that the same text counts as a new try
        inspector.rewind(0)
        fault = first_fault(inspector, text)
    return [text[: fault.start] + replacements.decode() for replacements in fault.replacements]


def test_a_missing_key_is_asked_for_in_its_place_in_the_order(compiler):
    schema = record(["n"], why=STRING, n=INTEGER, note=STRING) | {"if": {"properties": {"n": EVEN}}}
    before, after, anywhere = (
        prepare(compiler, schema | {"else": {"required": [key]}}, key_order=order)
        for key, order in (("why", "schema"), ("note", "schema"), ("why", "required"))
    )
    assert cure(anywhere, '{\n  "n": 7\n}') == ['{\n  "n": 7,\n  "why"']
    assert cure(before, '{\n  "n": 7\n}') == ['{\n  "why"']
    assert cure(after, '{\n  "n": 7\n}') == ['{\n  "n": 7,\n  "note"']


def test_a_model_that_repeats_itself_twice_is_made_to_close(compiler):
    prepared = prepare(compiler, array(STRING, uniqueItems=True))
    assert cure(prepared, '["a", "b", "a"') == []
    assert cure(prepared, '["a", "b", "a"', times=2) == ['["a", "b"]']


def test_a_value_that_needs_several_changes_gets_them_in_one_repair(compiler):
    schema = array(INTEGER, minItems=4, contains=EVEN, maxContains=1)
    (whole,) = cure(prepare(compiler, schema), "[2, 4, 6, 8]")
    jsonschema.validate(json.loads(whole), schema)


def test_a_runaway_number_is_given_the_last_digits_that_its_grammar_needs(compiler):
    (ended,) = cure(prepare(compiler, record(n=INTEGER | {"multipleOf": 7})), '{"n": 1' + "0" * 40)
    assert json.loads(ended)["n"] % 7 == 0
