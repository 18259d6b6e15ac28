"""How a template marks thinking, and whether a reply begins with it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from socore._api.chat.template import ChatTemplate
from socore._engine.messages import Thinking
from socore._plugins.formats import ReasoningFormat

# The names under which templates switch thinking off. Not all of them then write a closed block.
_SWITCHES = ("enable_thinking", "thinking")
_TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"


def detect_thinking(template: ChatTemplate, known: Iterable[ReasoningFormat]) -> ReasoningFormat | None:
    """Take the tags that the template renders around a thought, or else known ones that its text has."""
    turn = {"role": "assistant", "content": "Probe answer", "reasoning_content": "Probe thought"}
    text = template.probe([{"role": "user", "content": "Hello."}, turn], add_generation_prompt=False)
    if found := re.search(rf"({_TAG})\s*Probe thought\s*({_TAG})\s*Probe answer", text):
        return ReasoningFormat(name="template", start=found[1], end=found[2])
    return next(
        (form for form in known if form.start in template.source or form.end in template.source), None
    )


def declines_to_think(variables: Mapping[str, Any]) -> bool:
    return any(variables.get(name) is False for name in _SWITCHES)


def asks_to_think(variables: Mapping[str, Any]) -> bool:
    return any(variables.get(name) is True for name in _SWITCHES)


def expected_thinking(
    form: ReasoningFormat, prompt: str, begun: str, variables: Mapping[str, Any], budget: int | None
) -> Thinking | None:
    """`begun` is the start of the reply, where the request continues its last message."""
    tail = prompt.rstrip()
    if tail.endswith(form.start) or begun.rfind(form.start) > begun.rfind(form.end):
        return Thinking(start=form.start, end=form.end, opened=True, budget=budget)
    if tail.endswith(form.end) or begun.strip() or declines_to_think(variables):
        return None
    return Thinking(start=form.start, end=form.end, opened=False, budget=budget)
