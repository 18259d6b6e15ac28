"""The model's chat template, and what it can be given."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from socore._api.chat.control import unmark
from socore._api.chat.jinja import render
from socore._api.chat.messages import IMAGE, Message, as_user_turns, join_turns
from socore._config.files import read_text
from socore._errors import ConfigError, RequestError
from socore._models.tokenizer import ModelTokenizer

_PROBE = "Probe 4f1c"
_USER = {"role": "user", "content": "Hello."}
_ASSISTANT = {"role": "assistant", "content": "Hello."}
_SYSTEM = {"role": "system", "content": _PROBE}
_TOOL = {"type": "function", "function": {"name": "f", "description": "", "parameters": {"properties": {}}}}
_FUNCTION = {"id": "0" * 9, "type": "function", "function": {"name": "f", "arguments": {}}}
_CALL = {"role": "assistant", "content": "", "tool_calls": [_FUNCTION]}
_RESULT = {"role": "tool", "content": "Done.", "name": "f", "tool_call_id": _FUNCTION["id"]}
_NEIGHBOURS: list[tuple[list[Message], Message]] = [
    ([_USER], _USER),
    ([_USER, _ASSISTANT], _ASSISTANT),
    ([_USER, _CALL, _RESULT], _USER),
]
_RESERVED = {
    *("self", "messages", "tools", "add_generation_prompt", "raise_exception", "strftime_now", "namespace"),
    # Arguments of transformers' `apply_chat_template`, which would have no effect as variables.
    *("conversation", "chat_template", "continue_final_message", "tokenize", "truncation", "max_length"),
}


class TemplateError(RequestError):
    """The template raised on a conversation."""


class ChatTemplate:
    """`setting` is the operator's file or Jinja text. Without one, the tokenizer's own template is used."""

    def __init__(self, tokenizer: ModelTokenizer, setting: str | None) -> None:
        self._templates = tokenizer.chat_templates if setting is None else {"default": _read_setting(setting)}
        self._special_tokens = tokenizer.special_tokens
        self._start = tokenizer.chat_start
        self.source = "\n".join(self._templates.values())
        self._reserved = _RESERVED | self._special_tokens.keys()
        self._defaults: dict[str, Message] = {}  # by role
        self._needs_parts, self._image = False, ""
        self._no_tools: list[Any] | None = None
        if len(self._templates) == 1 and not self.probe([_USER]) and self.probe([_USER], [_TOOL]):
            self._no_tools = []  # One that was written for tools alone loops over them.
        # The template of a model for images takes a list of parts, and may drop content that is a string.
        with_image = self.probe([_USER | {"content": _parts(f"{_PROBE}{IMAGE}{_PROBE}")}]).split(_PROBE)
        if len(with_image) == 3 and "type" not in with_image[1]:  # Others print the list as it is.
            self._image = with_image[1].strip()
            self._needs_parts = bool(self._image) and _PROBE not in self.probe([_USER | {"content": _PROBE}])
        if not self.probe([_USER, _ASSISTANT, _USER]):  # Some refuse a past turn that shows no thinking.
            self._defaults = {"assistant": {"reasoning_content": ""}}
        opaque = not self.probe([_USER])  # It may need a variable from the request: leave its messages be.
        self._has_system = opaque or _PROBE in self.probe([_SYSTEM, _USER])
        self._has_developer = _PROBE in self.probe([_SYSTEM | {"role": "developer"}, _USER])
        self._has_developer &= "developer" in self.source  # Others would print a role that was never taught.
        after_result = self.probe([_SYSTEM, _USER, _CALL, _RESULT])
        self._keeps_system = not after_result or _PROBE in after_result
        self._has_late_system = opaque or _PROBE in self.probe([_USER, _ASSISTANT, _SYSTEM, _USER])
        # Gemma's and Mistral's insist that turns alternate, where agents send two of the user's in a row.
        self._refused_pairs = {
            (before[-1]["role"], after["role"])
            for before, after in _NEIGHBOURS
            if self.probe(before) and not self.probe([*before, after])
        }

    def check_variables(self, variables: Mapping[str, Any]) -> None:
        if taken := sorted(variables.keys() & self._reserved):
            raise RequestError(
                f"`chat_template_kwargs` cannot set `{taken[0]}`: the server does.",
                param=f"chat_template_kwargs.{taken[0]}",
            )

    def render(
        self, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]], variables: Mapping[str, Any]
    ) -> str:
        if not self.source:
            raise RequestError(
                "This model has no chat template. Use /v1/completions, or start the server with "
                "--chat-template.",
                param="messages",
            )
        try:
            text = self._apply(join_turns(self._fit_roles(messages), self._refused_pairs), tools, variables)
        except Exception as error:  # a template is a program, and can raise anything
            reason = unmark(str(error)).partition("\n")[0][:300]
            raise TemplateError(
                f"The model's chat template refused these messages: {reason}", param="messages"
            ) from error
        return self._start + text.removeprefix(self._start)

    def probe(
        self, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] = (), **variables: Any
    ) -> str:
        """Return what the template makes of a conversation, or nothing if it raises."""
        try:
            return self._apply(messages, tools, {"add_generation_prompt": True, **variables})
        except jinja2.TemplateSyntaxError as error:
            raise ConfigError(
                f"The chat template is malformed at line {error.lineno}: {error.message} "
                "Give another with --chat-template."
            ) from None
        except Exception:
            return ""

    def _apply(
        self, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]], variables: Mapping[str, Any]
    ) -> str:
        messages = [self._defaults.get(message["role"], {}) | message for message in messages]
        has_images = bool(self._image) and any(IMAGE in one["content"] for one in messages)
        if has_images or self._needs_parts:
            messages = [self._with_parts(one) for one in messages]
        listed = list(tools) or self._no_tools
        name = "tool_use" if listed is not None and "tool_use" in self._templates else "default"
        if name not in self._templates:
            raise ValueError(f"none of {', '.join(self._templates)} is the default. Give --chat-template")
        given = {"documents": None, "add_generation_prompt": False, **self._special_tokens, **variables}
        continues = bool(given.pop("continue_final_message", False))
        text = render(
            self._templates[name], messages, given | {"tools": listed}, continue_final_message=continues
        )
        return text.replace(self._image, IMAGE) if has_images else text

    def _with_parts(self, message: Message) -> Message:
        content = message["content"]
        return message | {"content": _parts(content)} if self._needs_parts or IMAGE in content else message

    def _fit_roles(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Move instructions that the template would refuse or drop into the user's turns."""
        if not self._has_developer:
            messages = [m | {"role": "system"} if m["role"] == "developer" else m for m in messages]
        if not self._has_system or not (self._keeps_system or messages[-1]["role"] == "user"):
            return as_user_turns(messages, "system")
        if not self._has_late_system:
            kept = 1 if messages[0]["role"] == "system" else 0
            return [*messages[:kept], *as_user_turns(messages[kept:], "system")]
        return messages


def _parts(content: str) -> list[dict[str, str]]:
    first, *others = content.split(IMAGE)
    parts = [{"type": "text", "text": first}] if first or not others else []
    for text in others:
        parts += [{"type": "image"}, *[{"type": "text", "text": text}] * bool(text)]
    return parts


def _read_setting(setting: str) -> str:
    template = setting if "{{" in setting or "{%" in setting else read_text(setting)
    if not template.strip():
        raise ConfigError(f"--chat-template: {setting} is empty.")
    return template
