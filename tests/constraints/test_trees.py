"""Each JSON leaf of a tool call or tag is checked against the schema that the text before it selects."""

import pytest

from socore.backend import Choice, Concat, FreeText, JsonSchema, Literal, Regex, Repeat, SpecialToken
from tests.constraints.compiling import INTEGER, Inspecting, array, first_fault, prepare

SET = JsonSchema(array(INTEGER, uniqueItems=True))
LIST = JsonSchema(array(INTEGER))
CALL = Concat(
    (
        Literal("<call "),
        Choice((Concat((Literal("set>"), SET)), Concat((Literal("setup>"), LIST)))),
        Literal("</call>"),
    )
)
PROSE = FreeText(("<call",))
TREES = {
    "tags": Concat((PROSE, Repeat(Concat((CALL, PROSE))))),
    "seams": Repeat(Choice((PROSE, CALL))),
    "either": Choice((SET, JsonSchema(array({"const": 1})))),
    "counted": Concat((Repeat(LIST, 1, 1), Repeat(SET))),
    "regex": Concat((Regex("[a-z[]+"), SET)),
    "number": Concat((JsonSchema({"type": "integer", "not": {"multipleOf": 2}}), Literal("end"))),
    "special": Concat((FreeText(), Repeat(Concat((SpecialToken(1), SET)), 0, 1))),
}


@pytest.mark.parametrize(
    ("tree", "text", "keyword"),
    [
        ("tags", "", None),
        ("tags", "Not a call: [1, 1] <cal", None),
        ("tags", "a <call setup>[1, 1]</call> b <call set>[1, 2]</call>", None),
        ("tags", "a <call setup>[1, 2]</call> b <call set>[1, 1]</call>", "uniqueItems"),
        ("tags", "<call set>[1]", "constraint"),
        ("seams", "a <call set>[1, 2]</call> b", None),
        ("seams", "a <call set>[1, 1]</call> b", "uniqueItems"),
        ("either", "[1, 1]", None),
        ("either", "[2, 3]", None),
        ("either", "[2, 2]", "uniqueItems"),
        ("counted", "[1, 1][1, 2]", None),
        ("counted", "[1, 1][1, 1]", "uniqueItems"),
        ("regex", "a[[1, 2]", None),
        ("regex", "a[[1, 1]", "uniqueItems"),
        ("number", "13end", None),
        ("number", "12end", "not"),
        ("special", "hello<|im_start|>[1, 2]", None),
        ("special", "hello<|im_start|>[1, 1]", "uniqueItems"),
    ],
)
def test_the_text_is_judged_by_the_leaves_that_it_reaches(compiler, tree, text, keyword):
    prepared = prepare(compiler, TREES[tree])
    fault = first_fault(Inspecting(prepared), text)
    assert (fault and fault.keyword) == keyword
    at_once = Inspecting(prepared)
    assert (at_once.feed(text.encode()) or at_once.finish()) == fault


def test_prose_and_unwatched_calls_are_not_held_back(compiler):
    inspector = Inspecting(prepare(compiler, TREES["tags"]))
    for length, byte in enumerate(b"Sure. <call setup>[1, 1]</call> Done.", 1):
        inspector.feed(bytes([byte]))
        assert inspector.settled == length


def test_a_rollback_can_cross_into_another_leaf(compiler):
    inspector = Inspecting(prepare(compiler, TREES["tags"]))
    assert inspector.feed(b"<call set>[1, 1]").keyword == "uniqueItems"
    inspector.rewind(len("<call set"))
    assert inspector.feed(b"up>[1, 1]</call>") is None
    assert inspector.finish() is None
