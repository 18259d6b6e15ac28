"""The fields of a Messages request that the server honours. Any other is refused by name."""

import re
from typing import Annotated, Any, Literal, NoReturn, TypeAlias

import msgspec
from msgspec import Meta, Struct

from socore_anthropic.errors import refuse

Json: TypeAlias = dict[str, Any]
Effort: TypeAlias = Literal["low", "medium", "high", "xhigh", "max"]


class _Closed(Struct, forbid_unknown_fields=True):
    pass


class _Typed(_Closed, tag_field="type"):
    pass


class _Cacheable(_Typed, kw_only=True):
    cache_control: Json = {}
    """Changes nothing: the server caches every prefix."""


class Text(_Cacheable, tag="text"):
    text: str
    citations: Annotated[list[Any], Meta(max_length=0)] = []


class Base64Source(_Typed, tag="base64"):
    media_type: Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
    data: str


class UrlSource(_Typed, tag="url"):
    url: str


class Image(_Cacheable, tag="image"):
    source: Base64Source | UrlSource


class TextSource(_Typed, tag="text"):
    data: str
    media_type: Literal["text/plain"] = "text/plain"


class PdfSource(_Typed, tag="base64"):
    data: str
    media_type: Literal["application/pdf"]


class ContentSource(_Typed, tag="content"):
    content: str | list[Text | Image]


class Citations(_Closed):
    enabled: bool = False


class Document(_Cacheable, tag="document"):
    source: TextSource | ContentSource | PdfSource | UrlSource
    title: str = ""
    context: str = ""
    citations: Citations | None = None


class Thought(_Cacheable, tag="thinking"):
    thinking: str
    signature: str = ""


class DirectCaller(_Typed, tag="direct"):
    pass


class ToolUse(_Cacheable, tag="tool_use"):
    id: str
    name: str
    input: Json
    caller: DirectCaller | None = None


class ToolReference(_Cacheable, tag="tool_reference"):
    tool_name: str


class ToolResult(_Cacheable, tag="tool_result"):
    tool_use_id: str
    content: str | list[Text | Image | Document | ToolReference] = ""
    is_error: bool = False
    status: Literal["completed", "failed"] = "completed"


class _Turn(_Closed, tag_field="role"):
    pass


class UserTurn(_Turn, tag="user"):
    content: str | list[Text | Image | Document | ToolResult]


class AssistantTurn(_Turn, tag="assistant"):
    content: str | list[Text | Thought | ToolUse]


class TurnConfig(_Closed):
    effort: Effort | None = None


class SystemTurn(_Turn, tag="system"):
    content: str | list[Text] = ""
    output_config: TurnConfig = msgspec.field(default_factory=TurnConfig)
    clear_at: Literal["next_user_message", "never"] = "never"


class Tool(_Cacheable, tag="custom"):
    name: str
    input_schema: Json
    description: str = ""
    input_examples: list[Json] = []
    defer_loading: bool = False
    allowed_callers: tuple[Literal["direct"]] = ("direct",)
    # Arguments are always enforced, and always streamed as they are written.
    strict: bool = False
    eager_input_streaming: bool = False


class BuiltInTool(Struct, tag_field="type", tag="built_in"):
    """One of Anthropic's own types. It runs on their servers, or only their models know its schema."""

    kind: str
    name: str = ""


class ToolChoice(_Closed):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool = False


class Thinking(_Closed):
    type: Literal["enabled", "adaptive", "disabled"]
    budget_tokens: Annotated[int, Meta(ge=0)] | None = None
    display: Literal["summarized", "omitted"] = "summarized"


class OutputFormat(_Typed, tag="json_schema"):
    schema: Json


class OutputConfig(_Closed):
    format: OutputFormat | None = None
    effort: Effort | None = None


class AllTurns(_Typed, tag="all"):
    pass


class LastTurns(_Typed, tag="thinking_turns"):
    value: Annotated[int, Meta(ge=1)]


class ClearThinking(_Typed, tag="clear_thinking_20251015"):
    keep: Literal["all"] | AllTurns | LastTurns = msgspec.field(default_factory=lambda: LastTurns(1))


class ContextManagement(_Closed):
    edits: list[ClearThinking] = []


class Request(_Closed):
    messages: Annotated[list[UserTurn | AssistantTurn | SystemTurn], Meta(min_length=1)]
    max_tokens: Annotated[int, Meta(ge=0)] | None = None
    system: str | list[Text] = ""
    stream: bool = False
    stop_sequences: list[str] = []
    tools: list[Tool | BuiltInTool] = []
    tool_choice: ToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig = msgspec.field(default_factory=OutputConfig)
    output_format: OutputFormat | None = None
    context_management: ContextManagement = msgspec.field(default_factory=ContextManagement)
    structured_outputs: Json = {}
    chat_template_kwargs: Json = {}

    # These change nothing here.
    metadata: Json = {}
    cache_control: Json = {}
    service_tier: Literal["auto", "standard_only"] = "auto"
    inference_geo: str = ""
    speed: Literal["standard"] = "standard"


AS_IN_CHAT = frozenset(
    {"model", "temperature", "top_p", "top_k", "min_p", "seed", "logit_bias", "cache_salt", "priority"}
    | {"presence_penalty", "frequency_penalty", "repetition_penalty"}
)
"""Fields that chat takes under the same name, and checks."""

# In these, a null is a value.
_VERBATIM = {
    "input",
    "input_schema",
    "input_examples",
    "schema",
    "structured_outputs",
    "chat_template_kwargs",
}


def read_request(body: Json) -> Request:
    own = {name: value for name, value in body.items() if name not in AS_IN_CHAT}
    if isinstance(own.get("tools"), list):
        own["tools"] = [_tagged(tool) for tool in own["tools"]]
    try:
        return msgspec.convert(_without_nulls(own), Request)
    except msgspec.ValidationError as error:
        _explain(str(error))


def _tagged(tool: Any) -> Any:
    """Give a tool one of two tags, since `type` may be left out, and there is a new one for each version."""
    if not isinstance(tool, dict):
        return tool
    kind = tool.get("type") or "custom"
    return tool | (
        {"type": "built_in", "kind": kind} if isinstance(kind, str) and kind != "custom" else {"type": kind}
    )


def _explain(message: str) -> NoReturn:
    """Raise msgspec's finding in the words and with the `param` of the server's other errors."""
    problem, _, path = message.rpartition(" - at `$")
    problem, path = (problem, path.strip(".`")) if problem else (message, "")
    if found := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem, re.DOTALL):
        param = f"{path}.{found[2][:80]}".removeprefix(".")
        if found[1] == "missing required":
            refuse(param, "is required")
        refuse(param, "is not a field that this server supports", "unsupported_parameter")
    if found := re.fullmatch(r"Invalid (?:enum )?value (.*)", problem, re.DOTALL):
        refuse(path, f"is {found[1][:80]}, which this server does not support there", "unsupported_parameter")
    refuse(path, f"is not valid: {problem[0].lower()}{problem[1:].replace(' | null', '')}")


def _without_nulls(value: Any) -> Any:
    """A null is a field left out. SDKs write many when a reply is sent back as history."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    given = ((key, item) for key, item in value.items() if item is not None)
    return {key: item if key in _VERBATIM else _without_nulls(item) for key, item in given}
