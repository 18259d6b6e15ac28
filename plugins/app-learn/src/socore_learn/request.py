"""What a task takes of a chat request, whose types the server has checked, and what it refuses."""

from typing import Any, NoReturn

from attrs import frozen

from socore import RequestError
from socore.app import validator
from socore_learn.records import Json

_LONGEST_TEXT = 200_000
_PASSED_ON = ("max_tokens", "max_completion_tokens", "cache_salt", "priority")
_REFUSED = (
    *("tools", "logprobs", "stop", "stop_token_ids", "logit_bias", "allowed_token_ids", "min_tokens"),
    *("continue_final_message", "grammar", "structural_tag", "json_schema", "finish_within_budget"),
    "show_schema",
)


@frozen
class TaskRequest:
    text: str
    fields: Json
    """For the language model, if the task uses it."""
    validator: Any
    """For a schema that the request brings, as a client's `parse` does. The record must fit that too."""
    stream: bool
    include_usage: bool


def read_request(body: Json) -> TaskRequest:
    for name, value in body.items():
        if value and (name in _REFUSED or name.startswith("guided_") or (name == "n" and value > 1)):
            _refuse(name)
    options, response_format = body.get("structured_outputs") or {}, body.get("response_format") or {}
    for name, value in options.items():
        if value is not None and name != "confidence":
            _refuse(f"structured_outputs.{name}")
    if response_format.get("type") == "structural_tag":
        _refuse("response_format")
    schema = (response_format.get("json_schema") or response_format).get("schema")
    return TaskRequest(
        _text(body["messages"]),
        {name: body[name] for name in _PASSED_ON if body.get(name) is not None},
        validator(schema) if isinstance(schema, dict) else None,
        bool(body.get("stream")),
        bool((body.get("stream_options") or {}).get("include_usage")),
    )


def _text(messages: list[Any]) -> str:
    match messages:
        case [{"role": "user", "content": str(text)}]:
            pass
        case [{"role": "user", "content": list(parts)}] if all(map(_is_text, parts)):
            text = "\n".join(part["text"] for part in parts)
        case _:
            raise RequestError(
                "A task takes one user message, with only the text. It has learned its own instructions.",
                param="messages",
            )
    if len(text) > _LONGEST_TEXT:
        message = f"The text has {len(text)} characters, and a task takes at most {_LONGEST_TEXT}."
        raise RequestError(message, param="messages", code="context_length_exceeded")
    return text


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)


def _refuse(name: str) -> NoReturn:
    message = f"A task has its own schema and gives its one likeliest record, so it does not take `{name}`."
    raise RequestError(message, param=name, code="unsupported_parameter")
