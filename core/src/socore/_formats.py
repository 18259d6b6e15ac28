"""The built-in tool and reasoning formats: a plugin like any other, found by its entry point."""

from collections.abc import Sequence

from attrs import evolve

from socore._plugins.formats import ReasoningFormat, ToolFormat
from socore._plugins.hooks import Description, hookimpl

API_VERSION = 1

_HERMES = ToolFormat(
    name="hermes",
    marker="<tool_call>",
    before_name='<tool_call>\n{"name": "',
    before_arguments='", "arguments": ',
    after_arguments="}\n</tool_call>",
    separator="\n",
)
_LLAMA3_JSON = ToolFormat(
    name="llama3_json",
    before_name='{"name": "',
    before_arguments='", "parameters": ',
    after_arguments="}",
)
_MISTRAL_LIST = ToolFormat(
    name="mistral",
    marker="[TOOL_CALLS]",
    opening="[TOOL_CALLS][",
    before_name='{"name": "',
    before_arguments='", "arguments": ',
    after_arguments="}",
    separator=", ",
    closing="]",
)
_MISTRAL = evolve(
    _MISTRAL_LIST,
    variants=(
        evolve(_MISTRAL_LIST, opening="[TOOL_CALLS] ["),
        ToolFormat(
            name="mistral",
            marker="[TOOL_CALLS]",
            before_name="[TOOL_CALLS]",
            before_arguments="[ARGS]",
            separator="",
        ),
    ),
)


@hookimpl
def describe() -> Description:
    return Description(summary="Hermes/Qwen, Llama 3 and Mistral tool calls; DeepSeek-R1 and Qwen3 thinking")


@hookimpl
def tool_formats() -> Sequence[ToolFormat]:
    return _HERMES, _LLAMA3_JSON, _MISTRAL


@hookimpl
def reasoning_formats() -> Sequence[ReasoningFormat]:
    return [ReasoningFormat(name=name, start="<think>", end="</think>") for name in ("deepseek_r1", "qwen3")]
