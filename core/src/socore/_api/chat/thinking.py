"""Whether a reply begins with thinking, as the end of its prompt tells."""

from collections.abc import Mapping
from typing import Any

from socore._engine.messages import Thinking
from socore._plugins.formats import ReasoningFormat

# The names under which templates switch thinking off. Not all of them then write a closed block.
_SWITCHES = ("enable_thinking", "thinking")


def expected_thinking(
    form: ReasoningFormat, prompt: str, begun: str, variables: Mapping[str, Any], budget: int | None
) -> Thinking | None:
    """`begun` is the start of the reply, where the request continues its last message."""
    tail = prompt.rstrip()
    if tail.endswith(form.start) or begun.rfind(form.start) > begun.rfind(form.end):
        return Thinking(start=form.start, end=form.end, opened=True, budget=budget)
    if tail.endswith(form.end) or begun.strip() or any(variables.get(name) is False for name in _SWITCHES):
        return None
    return Thinking(start=form.start, end=form.end, opened=False, budget=budget)
