"""The texts of a request that its values may come from."""

import json
from collections.abc import Sequence
from typing import TypeAlias

from socore._api.chat.messages import read_messages
from socore._api.wire import Json, refuse
from socore._constraints.decoding.quotes.source import Passage, Source
from socore._plugins.constraint import Constraint, JsonSchema
from socore._values import Conventions

Named: TypeAlias = str | list[int] | None
"""A request's `structured_outputs.source`."""
Turns: TypeAlias = Sequence[tuple[str, Passage]]
"""Each text of a prompt, after its role."""

PARAM = "structured_outputs.source"


def chat_turns(messages: list[Json]) -> Turns:
    read = read_messages(messages, text_only=True)
    return [(message["role"], Passage(index, message["content"])) for index, message in enumerate(read)]


def prompt_text(turns: Turns, answer: Constraint | None, conventions: Conventions) -> Source:
    """All that the caller wrote, less the schema itself: its bounds and examples are no values to copy."""
    passages = [passage for _, passage in turns]
    if isinstance(answer, JsonSchema) and any('"type"' in passage.text for passage in passages):
        for layout in ({}, {"separators": (",", ":")}, {"indent": 2}, {"ensure_ascii": False}):
            schema = json.dumps(answer.schema, **layout)
            passages = [passage._replace(text=passage.text.replace(schema, "")) for passage in passages]
    return Source(passages, conventions)


def quote_source(turns: Turns, named: Named, conventions: Conventions) -> Source:
    """The text or the messages that are named, or else the user's and the tools'."""
    is_chat = turns[0][1].message is not None
    if isinstance(named, str):
        passages = [Passage(None, named)]
    elif named is None:
        passages = [passage for role, passage in turns if role in ("user", "tool")]
    elif not is_chat:
        refuse(PARAM, "must be a string here: a completion has no messages")
    else:
        for place, index in enumerate(named):
            if not 0 <= index < len(turns):
                refuse(f"{PARAM}[{place}]", f"must be an index into `messages`, from 0 to {len(turns) - 1}")
        passages = [turns[index][1] for index in sorted(set(named))]
    if not any(passage.text.strip() for passage in passages):
        param = PARAM if named is not None else "messages" if is_chat else "prompt"
        advice = "" if param == PARAM else f": send it as the user's text, or name it in `{PARAM}`"
        refuse(param, f"has no text for the schema's `x-quote` to quote{advice}", "no_source")
    source = Source(passages, conventions)
    source.prepare()
    return source
