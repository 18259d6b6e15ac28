"""A reply reads the same however the stream cuts it up."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socore._api.chat import CallArguments, CallStart, Content
from socore._api.chat.calls import Calls
from socore._api.chat.dialect import GENERIC
from socore._api.chat.reader import BufferingReader, CallReader
from socore._api.chat.tools import read_toolbox
from socore._formats import tool_formats
from socore.backend import JsonSchema, Regex
from tests.api.chat.rig import NOTE, tool

FORMATS = [GENERIC, *(one for form in tool_formats() for one in (form, *form.variants) if not one.arguments)]
TOOLS = [NOTE, tool("note_all", type="object")]
AWKWARD = [
    '"',
    "\\",
    "{",
    "}",
    "]",
    "é",
    " ",
    "<tool_call>",
    "[TOOL_CALLS]",
    '{"name": "note", "parameters": {',
]


def calls_of(form, choice="auto", answer=None):
    return Calls(format=form, toolbox=read_toolbox(TOOLS, choice, True), answer=answer)


def read(reader, text, size=1):
    pieces = [
        piece for start in range(0, len(text), size) for piece in reader.feed(text[start : start + size])
    ]
    content, calls = "", []
    for piece in pieces + reader.finish():
        match piece:
            case Content(more):
                content += more
            case CallStart(index, name=name):
                assert index == len(calls)
                calls.append((name, ""))
            case CallArguments(index, more):
                assert index == len(calls) - 1
                calls[-1] = calls[-1][0], calls[-1][1] + more
    assert reader.called == bool(calls)
    return content, calls


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    form=st.sampled_from(FORMATS),
    content=st.sampled_from(["", "Sure.", " a < b [1] {x}", '{"name": "Ada"}']),
    made=st.lists(
        st.tuples(st.sampled_from(["note", "note_all"]), st.lists(st.sampled_from(AWKWARD))), max_size=3
    ),
    size=st.integers(1, 40),
)
def test_content_and_calls_come_back_as_written(form, content, made, size):
    made = [(name, json.dumps({"text": "".join(parts)})) for name, parts in made]
    written = [
        form.before_name
        + name
        + form.before_arguments.replace("{id}", "a1b2c3d4e")
        + text
        + form.after_arguments
        for name, text in made
    ]
    text = content + (
        "\n" + form.opening + (form.separator or "").join(written) + form.closing if made else ""
    )
    assert read(CallReader(calls_of(form)), text, size) == (content, made)


def test_text_is_held_only_while_it_could_begin_a_call():
    reader = CallReader(calls_of(GENERIC))
    assert reader.feed("Use <to") == [Content("Use")]
    assert reader.feed("p> or <tool") == [Content(" <top> or")]
    assert reader.finish() == [Content(" <tool")]


@pytest.mark.parametrize("length", range(1, 46, 4))
def test_a_required_call_cut_short_leaves_no_content(length):
    text = '<tool_call>{"name": "note", "arguments": {"text": "a"}}</tool_call>'[:length]
    assert read(CallReader(calls_of(GENERIC, "required")), text)[0] == ""


def test_a_marker_inside_an_answer_is_no_call():
    text = json.dumps(['<tool_call>{"name": "note", "arguments": {}}'])
    assert read(CallReader(calls_of(GENERIC, answer=JsonSchema({}))), text) == (text, [])


def test_sentencepieces_leading_space_is_dropped():
    assert read(CallReader(calls_of(GENERIC), strip_leading_space=True), "  Hi there") == (" Hi there", [])


@pytest.mark.parametrize(
    ("rest", "is_call"),
    [
        ('"note", "arguments": {"text": "a"}}</tool_call>', True),
        ('"note", "arguments": {"text": 1}}</tool_call>', False),
        ('"note", "arguments": {"text": "a"}}</tool_call> or not', False),
        ('"note", "arguments": {"text": "a', False),
        ('"note", "arguments": 3}</tool_call>', False),
        ('"Ada"}', False),
    ],
)
def test_an_answer_that_looks_like_a_call_is_one_only_if_it_is_valid(rest, is_call):
    text = '<tool_call>{"name": ' + rest
    expected = ("", [("note", '{"text": "a"}')]) if is_call else (text, [])
    assert read(BufferingReader(calls_of(GENERIC, answer=Regex(".*"))), text) == expected
