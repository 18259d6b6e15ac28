"""Works out a model's format for tool calls from the way in which its template renders some."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from socore._api.chat.messages import Message
from socore._api.chat.template import ChatTemplate
from socore._api.wire import Json
from socore._constraints.decoding.repair.variants import shared_length
from socore._plugins.formats import CALL_ID, ArgumentFormat, ToolFormat

NAMES = ("probe_function", "other_function")
DESCRIPTION, VALUE = "Probe description", "Probe value"
ARGUMENTS = {"probe_a": VALUE, "probe_b": 7417, "probe_c": "Last value"}
QUESTION = {"role": "user", "content": "Hello."}

_PROPERTIES = {
    key: {"type": "string" if isinstance(value, str) else "integer", "description": "A key."}
    for key, value in ARGUMENTS.items()
}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": list(ARGUMENTS)}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": DESCRIPTION, "parameters": _PARAMETERS}}
    for name in NAMES
]

_IDS = ("probeid01", "probeid02")
_ANSWER = "Probe answer"
_TAG = r"<[^<>\s=]+>|\[/?[A-Z_]+\]"
_ATOM = re.compile(rf"{_TAG}|.", re.DOTALL)
_EMPTY_THOUGHT = re.compile(r"(?:\s|<[^<>\s]*think[^<>\s]*>)*", re.IGNORECASE)
_MARKER = re.compile(rf"{_TAG}|<\w+[= ]")


def calling(count: int, call_ids: Sequence[str] = _IDS) -> Message:
    calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": ARGUMENTS}}
        for call_id, name in zip(call_ids[:count], NAMES, strict=False)
    ]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def rendered_calls(template: ChatTemplate, count: int, ends: Collection[str]) -> str:
    """What the model is to write for `count` calls, with `CALL_ID` for their ids. `ends` end its turn."""
    prompt = template.probe([QUESTION], TOOLS)
    turn, answer = (
        template.probe([QUESTION, message], TOOLS, add_generation_prompt=False)
        for message in (calling(count), {"role": "assistant", "content": _ANSWER})
    )
    question = QUESTION["content"]
    prompt, turn = prompt.rpartition(question)[2], turn.rpartition(question)[2]
    turn = turn.removeprefix(_common_start(turn, prompt))
    turn = turn.removesuffix(_common_end(turn, answer.partition(_ANSWER)[2]))
    turn = _EMPTY_THOUGHT.sub("", turn, count=1)
    return re.sub(
        "|".join(_IDS), CALL_ID, re.split("|".join(map(re.escape, ends)) or "(?!)", turn)[0].rstrip()
    )


def derive_format(one: str, two: str) -> ToolFormat | None:
    """`one` and `two` are `rendered_calls`. None if they follow no pattern that a format can describe."""
    with suppress(ValueError):
        if NAMES[1] in two:
            return _of_two_calls(two)
    with suppress(ValueError):
        before_name, rest = _split(one, NAMES[0])
        before_arguments, arguments, after = _call(rest)
        return _format(arguments, "", before_name, before_arguments, after_arguments=after)
    return None


def _of_two_calls(text: str) -> ToolFormat:
    start, first, second = _split(text, *NAMES)
    (head, arguments, between), (second_head, _, end) = _call(first), _call(second)
    # Some templates count the calls instead of giving their ids.
    if head != second_head and (head := head.replace("0", CALL_ID, 1)) != second_head.replace(
        "1", CALL_ID, 1
    ):
        raise ValueError("the calls differ")
    start, between = start.replace('"0"', f'"{CALL_ID}"'), between.replace('"1"', f'"{CALL_ID}"')
    before_name = _common_end(start, between)
    between = between.removesuffix(before_name)
    after = _common_start(between, end)
    return _format(
        arguments,
        start.removesuffix(before_name),
        before_name,
        head,
        after_arguments=after,
        separator=between.removeprefix(after),
        closing=end.removeprefix(after),
    )


def _format(
    arguments: ArgumentFormat | None, opening: str, before_name: str, head: str, **rest: Any
) -> ToolFormat:
    marker = _MARKER.match(opening + before_name)
    if not marker and (CALL_ID in opening + before_name + head or not opening + before_name):
        raise ValueError("nothing tells where a call begins")
    rest |= {"opening": opening, "before_name": before_name, "before_arguments": head}
    return ToolFormat(name="template", marker=marker[0] if marker else "", arguments=arguments, **rest)


def _call(text: str) -> tuple[str, ArgumentFormat | None, str]:
    """Split what follows a call's name into what stands before its arguments, their format, and the rest."""
    for brace in re.finditer("{", text):
        with suppress(ValueError):
            value: Json
            value, stop = json.JSONDecoder().raw_decode(text, brace.start())
            if value == ARGUMENTS:
                return text[: brace.start()], None, text[stop:]
    words = [str(word) for pair in ARGUMENTS.items() for word in pair]
    head, before_string, after_first, before_value, after_second, _, end = _split(text, *words)
    before_key = _common_end(head, after_second)
    after_first, after_second = after_first.removesuffix(before_key), after_second.removesuffix(before_key)
    after_string = _common_start(after_first, end)
    separator = after_first.removeprefix(after_string)
    after_value = after_second.removesuffix(separator)
    quoted = any((before_string, after_string) == (before_value + q, q + after_value) for q in "'\"")
    arguments = ArgumentFormat(
        before_key=before_key,
        before_value=before_value,
        after_value=after_value,
        separator=separator,
        before_string=None if quoted else before_string,
        after_string="" if quoted else after_string,
    )
    return head.removesuffix(before_key), arguments, end.removeprefix(after_string)


def _split(text: str, *words: str) -> list[str]:
    """Return the text around the words, each of which must occur once, and in this order."""
    parts = re.split(f"({'|'.join(words)})", text)
    if parts[1::2] != list(words):
        raise ValueError("a name or a value is missing or repeated")
    return parts[::2]


def _common_start(one: str, other: str) -> str:
    """A tag is never cut in two."""
    atoms = _ATOM.findall(one)
    return "".join(atoms[: shared_length(atoms, _ATOM.findall(other))])


def _common_end(one: str, other: str) -> str:
    atoms = _ATOM.findall(one)
    return "".join(atoms[len(atoms) - shared_length(atoms[::-1], _ATOM.findall(other)[::-1]) :])
