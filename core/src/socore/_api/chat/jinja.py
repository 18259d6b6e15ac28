"""Renders a chat template to the text that transformers would, in Jinja's sandbox."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

_Message = Mapping[str, Any]

_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_END = "END_OF_THE_UNFINISHED_MESSAGE"


def render(
    source: str, messages: Sequence[_Message], variables: Mapping[str, Any], *, continue_final_message: bool
) -> str:
    """With `continue_final_message`, the text stops where the last message's content does."""
    prepared = [_prepared(message) for message in messages]
    if not continue_final_message:
        return _compiled(source).render(variables, messages=prepared)
    begun = _mark_end(prepared[-1])
    text = _compiled(source).render(variables, messages=prepared)
    before, found, after = text.rpartition(_END)
    if not found or begun.strip() not in text:
        raise ValueError("it does not print the whole of the last message, which so cannot be continued")
    return before if after.startswith(" ") else before.rstrip()  # It trims messages if the blank has gone.


def _prepared(message: _Message) -> dict[str, Any]:
    """Templates expect a key to be absent rather than null, and know reasoning by two names."""
    given = {key: value for key, value in message.items() if value is not None}
    for key in _REASONING_KEYS:
        if key in given:
            return {"thinking": given[key], **given, "reasoning_content": given[key]}
    return given


def _mark_end(message: dict[str, Any]) -> str:
    """Put a mark and a blank after the last text of `message`, and return that text as it was."""
    holder, key = message, "content"
    if isinstance(message[key], list):
        parts = message[key] = [dict(part) for part in message[key]]
        holder, key = [part for part in parts if "text" in part][-1], "text"
    text: str = holder[key]
    holder[key] = f"{text}{_END} "
    return text


@lru_cache(maxsize=16)
def _compiled(source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=_raise,
        strftime_now=lambda pattern: datetime.now().strftime(pattern),
        dict=_DictBuilder(),
        namespace=_PublicNamespace,
    )
    return environment.from_string(source)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter sorts keys and escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training. Here it only prints its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _DictBuilder:
    """Stands for `dict`, whose unbound methods would let a template get around the sandbox."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *pairs: Any, **items: Any) -> dict[Any, Any]:
        return dict(*pairs, **items)


class _PublicNamespace(Namespace):
    """A namespace with attributes such as `__html__` could pose as another object, so it can have none."""

    def __init__(self, /, *pairs: Any, **items: Any) -> None:
        Namespace.__init__(self)
        for name, value in dict(*pairs, **items).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace cannot have the attribute {name!r}")
        Namespace.__setitem__(self, name, value)
