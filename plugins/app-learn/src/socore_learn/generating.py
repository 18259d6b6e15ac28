"""Answering with the language model, as it came or with the task's adapter."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from socore import GenerationError
from socore_learn.records import Answer, Json

Chat: TypeAlias = Callable[[Json], Awaitable[Any]]

TEMPLATE_VARIABLES = {"enable_thinking": False}
# Spelt out, so that a task gives the answers that were scored whatever the server's own settings are.
_OPTIONS = {
    "confidence": True,
    "disable_additional_properties": True,
    "finish_within_budget": False,
    "key_order": "required",
    "on_override": "report",
    "show_schema": False,
}


def messages(system: str, text: str) -> list[Json]:
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]


async def generate(chat: Chat, settings: Json, text: str, fields: Json) -> Answer:
    """`settings` has the `system` message, the `schema` and `max_tokens`. `fields` join the request."""
    options = _OPTIONS | {"json": settings["schema"], "disable_any_whitespace": settings["one_line"]}
    body = {
        "messages": messages(settings["system"], text),
        "temperature": 0,
        "repetition_penalty": 1,
        "max_tokens": settings["max_tokens"],
        "chat_template_kwargs": TEMPLATE_VARIABLES,
        "structured_outputs": options,
    } | fields
    reply = await chat(body)
    choice, report = reply["choices"][0], reply["structured_output"]
    if choice["finish_reason"] != "stop":
        raise GenerationError(f"The record did not end within {body['max_tokens']} tokens (`max_tokens`).")
    return Answer(json.loads(choice["message"]["content"]), report, reply["usage"])
