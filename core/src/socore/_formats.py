"""The built-in tool and reasoning formats: a plugin like any other, found by its entry point."""

from collections.abc import Sequence

from attrs import evolve

from socore._plugins.formats import ArgumentFormat, ReasoningFormat, ToolFormat
from socore._plugins.hooks import Description, hookimpl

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
_MISTRAL_NAMED = ToolFormat(
    name="mistral", marker="[TOOL_CALLS]", before_name="[TOOL_CALLS]", before_arguments="[ARGS]", separator=""
)
_MISTRAL = evolve(
    _MISTRAL_LIST,
    variants=(
        evolve(_MISTRAL_LIST, opening="[TOOL_CALLS] ["),
        _MISTRAL_NAMED,
        evolve(_MISTRAL_NAMED, before_arguments="[CALL_ID]{id}[ARGS]"),
    ),
)
_QWEN3_CODER = ToolFormat(
    name="qwen3_coder",
    marker="<tool_call>",
    before_name="<tool_call>\n<function=",
    before_arguments=">",
    arguments=ArgumentFormat(
        before_key="\n<parameter=",
        before_value=">\n",
        after_value="\n</parameter>",
        before_string=">\n",
        after_string="\n</parameter>",
    ),
    after_arguments="\n</function>\n</tool_call>",
    separator="\n",
)
COMMENTARY = ToolFormat(
    name="openai",
    marker="commentary to=functions.",
    before_name="commentary to=functions.",
    before_arguments=" <|constrain|>json<|message|>",
)
"""A call of gpt-oss's, as it goes on from `<|channel|>`."""
ANALYSIS = ReasoningFormat(name="openai_gptoss", start="<|channel|>analysis<|message|>", end="<|end|>")
_THINKING = {
    ("<think>", "</think>"): ("deepseek_r1", "qwen3", "deepseek_v3", "glm45"),
    ("<seed:think>", "</seed:think>"): ("seed_oss",),
    ("[THINK]", "[/THINK]"): ("mistral",),
    ("<|channel>thought", "<channel|>"): ("gemma4",),
}


@hookimpl
def describe() -> Description:
    return Description(summary="The formats for tool calls and thinking that launch scripts name")


@hookimpl
def tool_formats() -> Sequence[ToolFormat]:
    aliases = evolve(_LLAMA3_JSON, name="llama4_json"), evolve(_QWEN3_CODER, name="qwen3_xml")
    return _HERMES, _LLAMA3_JSON, _MISTRAL, _QWEN3_CODER, COMMENTARY, *aliases


@hookimpl
def reasoning_formats() -> Sequence[ReasoningFormat]:
    return [
        ReasoningFormat(name=name, start=start, end=end)
        for (start, end), names in _THINKING.items()
        for name in names
    ] + [ANALYSIS]
