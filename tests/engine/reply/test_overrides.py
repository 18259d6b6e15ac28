"""What becomes of a value that the grammar refuses as the model writes it."""

import json

import pytest

from socore._engine.messages import Sampling
from socore.backend import Choice, Literal, Regex
from tests.engine.reply.intending import IntendingRunner
from tests.engine.simulated import job, run, running

pytestmark = pytest.mark.slow

INTEGER, NUMBER, STRING = {"type": "integer"}, {"type": "number"}, {"type": "string"}
DATE = {"type": "string", "format": "date"}
SMALL = {"type": "integer", "maximum": 100}


def record(*optional, **properties):
    required = [key for key in properties if key not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def overridden(written):
    return [pointer for document in written.end.documents for pointer in document.overridden]


@pytest.fixture
def intend(vocabulary, prepare):
    def intend(value, schema, **fields):
        with running(IntendingRunner(vocabulary, value), vocabulary) as engine:
            return run(engine, job(vocabulary, constraint=prepare(schema), **fields))[0]

    return intend


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("schema", "wrote", "value", "is_override"),
    [
        (INTEGER, '12, "price": 30}', 12, False),
        (NUMBER, '25.5, "colour": "blue"}', 25.5, False),
        (INTEGER, "12]", 12, False),
        (INTEGER, "12", 12, False),
        (INTEGER, "12\n```", 12, False),
        (STRING, '"oak", "more": 1}', "oak", False),
        (STRING, '"oak', "oak", False),
        (STRING, '"oak\n}', "oak", False),
        (STRING, '"oak\nash"}', "oak\nash", False),
        (STRING, "'oak'}", "oak", False),
        (STRING, "1944.60}", "1944.60", False),
        (INTEGER, '"12"}', 12, False),
        (INTEGER, "12.0}", 12, False),
        (INTEGER, "1,234,567}", 1234567, False),
        (NUMBER, '"£1,944.60"}', 1944.6, False),
        (NUMBER, '"1.944,60"}', 1944.6, False),
        (NUMBER, ".5}", 0.5, False),
        ({"type": "boolean"}, "True}", True, False),
        ({"type": ["string", "null"]}, "None}", None, False),
        ({"enum": ["in_stock", "sold_out"]}, '"Sold out"}', "sold_out", False),
        (DATE, '"12 March 2024"}', "2024-03-12", False),
        (DATE, '"March 12, 2024"}', "2024-03-12", False),
        (DATE, '"25/12/2018"}', "2018-12-25", False),
        (DATE, '"2024/3/4"}', "2024-03-04", False),
        (DATE, '"03/04/2024"}', "2024-04-03", True),
        (DATE, '"25/12/18"}', "2018-12-25", True),
        ({"type": "string", "pattern": r"^\d\d:\d\d$"}, '"3:30 pm"}', "15:30", False),
        (
            {"type": "string", "format": "date-time"},
            '"12 March 2024 14:05 UTC"}',
            "2024-03-12T14:05:00Z",
            False,
        ),
        ({"type": "string", "format": "date-time"}, '"12 March 2024 14:05"}', "2024-03-12T14:05:00Z", True),
        (SMALL, "250}", 25, True),
        (STRING, '"oak" (probably)}', "oak", False),
        (STRING, "oak}", "oak", False),
        (STRING, "Paris, France}", "Paris, France", True),
        ({"type": ["string", "null"]}, "null (not given)}", None, False),
        (NUMBER | {"maximum": 100}, '"150%"}', 1.5, True),
        (SMALL, '"1e9999999"}', 1, True),
        (SMALL, "1e9999999}", 1, True),
        (NUMBER, "1.5e3 2}", 1500, True),
        (INTEGER, "0.75}", 0, True),
        ({"type": "string", "maxLength": 3}, '"sycamore"}', "syc", True),
    ],
)
def test_a_value_is_kept_converted_or_reported(write, prepare, schema, wrote, value, is_override, stream):
    closed = '{"v": ' + json.dumps(value) + "}"
    written = write('{"v": ' + wrote, closed, constraint=prepare(record(v=schema)), stream=stream)
    assert json.loads(written.text) == {"v": value}
    assert overridden(written) == ["/v"] * is_override


def test_a_comma_between_items_is_no_separator_of_thousands(write, prepare):
    written = write("[1,234,567]", constraint=prepare({"type": "array", "items": INTEGER}))
    assert (written.text, overridden(written)) == ("[1,234,567]", [])


def test_a_comma_before_the_end_is_dropped(write, prepare):
    written = write('{"a": 1,}', constraint=prepare(record("b", a=INTEGER, b=INTEGER)))
    assert (written.text, overridden(written)) == ('{"a": 1}', [])


@pytest.mark.parametrize("pattern", [r"^[a-z ]+\.$", r"INV-\d{6}", r"\.(pdf|docx)$", "\0z"])
def test_a_string_that_cannot_end_yet_is_closed_soon(write, prepare, pattern):
    sentence = record(v={"type": "string", "pattern": pattern})
    written = write(
        '{"v": "oak"}', '{"v": "oak' + " and oak" * 40, constraint=prepare(sentence), max_tokens=99
    )
    assert written.end.reason == "stop"
    assert len(json.loads(written.text)["v"].split()) < 20
    assert overridden(written) == ["/v"]


@pytest.mark.parametrize(
    ("constraint", "wrote", "text", "is_override"),
    [
        (Regex(r"\d+"), "12 lamps", "12", False),
        (Regex(r"\d+"), "12.", "12", False),
        (Regex(r"\d+"), "12.5", "12", True),
        (Regex(r"\d{2}"), "250", "25", True),
        (Regex(r"\d+"), "3/4", "3", True),
        (Regex(r"\d+"), "12 500", "12", True),
        (Regex(r"\d+"), "2 million", "2", True),
        (Regex(r"12[05]"), "12\n", None, True),
        (Regex(r"[a-z]+"), "example.com", "example", True),
        (Regex(r"[a-z]+"), "oak.\n", "oak", False),
        (Choice((Literal("yes"), Literal("no"))), "No, it is not.", "no", False),
        (SMALL, "250", "25", True),
        (SMALL, "25\n", "25", False),
    ],
)
def test_a_whole_answer_is_one_value(write, prepare, constraint, wrote, text, is_override):
    written = write(wrote, constraint=prepare(constraint))
    assert written.text in ([text] if text else ["120", "125"])
    assert overridden(written) == [""] * is_override


def test_a_repair_is_an_override(intend):
    trees = {"type": "array", "items": STRING, "uniqueItems": True}
    written = intend({"n": 1, "trees": ["oak", "oak"]}, record(n=INTEGER, trees=trees))
    assert written.end.repairs
    assert overridden(written) in (["/trees"], ["/trees/1"])


@pytest.mark.parametrize("stream", [False, True])
def test_omit_leaves_out_what_the_schema_lets_it(intend, stream):
    nullable = {"anyOf": [SMALL, {"type": "null"}]}
    schema = record("a", a=SMALL, b=nullable, c=SMALL, d={"type": "array", "items": SMALL})
    meant = {"a": 250, "b": 250, "c": 250, "d": [1, 250, 3]}
    written = intend(meant, schema, on_override="omit", stream=stream, confidence=True)
    assert json.loads(written.text) == {"b": None, "c": 25, "d": [1, 3]}
    assert overridden(written) == ["/a", "/b", "/c", "/d"]
    assert list(written.end.documents[0].confidence) == ["/c", "/d/0", "/d/1", "/b"]


def test_error_names_the_value_and_what_the_model_wrote(intend):
    error = intend({"quantity": 250}, record(quantity=SMALL), on_override="error").error
    assert (error.status, error.code, error.pointer) == (422, "overridden", "/quantity")
    assert "the model wrote 250" in error.message
    assert intend({"quantity": 25, "more": 1}, record(quantity=SMALL), on_override="error").error is None


def test_confidence_counts_what_the_mask_removed(intend):
    schema = record(cut=SMALL, whole=SMALL, converted=DATE)
    written = intend({"cut": 250, "whole": 25, "converted": "12 March 2024"}, schema, confidence=True)
    confidence = written.end.documents[0].confidence
    assert confidence["/cut"] < 0.01
    assert min(confidence["/whole"], confidence["/converted"]) > 0.9


def test_filler_is_reported_and_has_no_confidence(intend):
    schema = record(a=INTEGER, b=STRING, c=INTEGER, kind={"const": "x"})
    meant = {"a": 7, "b": "the quick brown fox " * 9, "c": 9, "kind": "x"}
    written = intend(meant, schema, confidence=True, finish_within_budget=True, max_tokens=30)
    assert overridden(written) == ["/b", "/c"]
    confidence = written.end.documents[0].confidence
    assert (confidence["/b"], confidence["/c"], confidence["/kind"]) == (0, 0, 1)
    assert confidence["/a"] > 0.9


def test_log_probabilities_are_those_under_the_constraint(intend):
    written = intend({"v": 250}, record(v=SMALL), sampling=Sampling(logprobs=1))
    assert all(token.top[0][0] == token.id for token in written.tokens)


@pytest.mark.parametrize(
    ("prefill", "text"),
    [('{"name": "Ana", "age": 3', "1}"), ("Here it is:", '{"name": "Ana", "age": 31}')],
)
def test_a_prefill_counts_if_it_begins_a_valid_answer(write, prepare, prefill, text):
    written = write(text, constraint=prepare(record(name=STRING, age=INTEGER)), prefill=prefill, stream=True)
    assert (written.text, written.end.reason) == (text, "stop")
