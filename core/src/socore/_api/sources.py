"""Which texts of a request its quoted values come from."""

from typing import TypeAlias

from socore._api.chat.messages import read_messages
from socore._api.wire import Json, refuse
from socore._constraints.decoding.quotes.source import Passage, Source

Named: TypeAlias = str | list[int] | None
"""A request's `structured_outputs.source`."""

PARAM = "structured_outputs.source"


def chat_source(messages: list[Json], named: Named) -> Source:
    """Index the messages that are named, or else the user's and the tools'."""
    if isinstance(named, str):
        return _index([Passage(None, named)], PARAM)
    read = read_messages(messages, text_only=True)
    if named is None:
        chosen = [index for index, message in enumerate(read) if message["role"] in ("user", "tool")]
    else:
        _check_indices(named, len(read))
        chosen = sorted(set(named))
    passages = [Passage(index, read[index]["content"]) for index in chosen]
    return _index(passages, "messages" if named is None else PARAM)


def prompt_source(prompt: str | None, named: Named) -> Source:
    """Index a completion's prompt, which is None if it came as token ids, or the text that is named."""
    if isinstance(named, list):
        refuse(PARAM, "must be a string here: a completion has no messages")
    return (
        _index([Passage(None, prompt or "")], "prompt")
        if named is None
        else _index([Passage(None, named)], PARAM)
    )


def _check_indices(named: list[int], count: int) -> None:
    for place, index in enumerate(named):
        if not 0 <= index < count:
            refuse(f"{PARAM}[{place}]", f"must be an index into `messages`, from 0 to {count - 1}")


def _index(passages: list[Passage], param: str) -> Source:
    if not any(passage.text.strip() for passage in passages):
        advice = "" if param == PARAM else f": send it as the user's text, or name it in `{PARAM}`"
        refuse(param, f"has no text for the schema's `x-quote` to quote{advice}", "no_source")
    return Source(passages)
