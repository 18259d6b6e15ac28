"""Breaks the loop in which a model that must call something makes its last call again, turn after turn.

Agent libraries require a call in every turn and end the run through a tool of their own. A model that was
never taught tools copies the call that it sees in the history, and so never gets to that one.
"""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from socore._api.chat.messages import Message
from socore._api.chat.tools import Toolbox

MAX_REPEATS = 3


def tools_to_withhold(toolbox: Toolbox, messages: Sequence[Message]) -> tuple[str, ...]:
    """Name each tool that has kept giving one result for the same arguments, if another would remain."""
    run = list(takewhile(lambda message: message["role"] != "user", reversed(messages)))
    calls: dict[str, tuple[str, str]] = {}
    repeats: Counter[tuple[str, str, str]] = Counter()
    for message in reversed(run):
        for call in message.get("tool_calls", ()):
            calls[call["id"]] = call["function"]["name"], json.dumps(call["function"]["arguments"])
        if message.get("tool_call_id") in calls:
            repeats[*calls[message["tool_call_id"]], message["content"]] += 1
    stuck = {name for (name, _, _), count in repeats.items() if count >= MAX_REPEATS}
    names = tuple(tool.name for tool in toolbox.callable if tool.name in stuck)
    return names if len(names) < len(toolbox.callable) else ()
