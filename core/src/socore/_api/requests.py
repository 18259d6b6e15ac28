"""The fields of each request. None means that a field was left out."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from attrs import field, fields_dict, frozen

from socore._api.wire import Closed, Json, Within, refuse, structure
from socore._config.settings import OnOverride
from socore._constraints.compiling.options import ConstraintOptions

MAX_TOP_LOGPROBS = 20
MAX_UNKNOWN_FIELDS = 128
NO_LIMIT = -1
"""As `max_tokens`, the rest of the context."""

_Count: TypeAlias = Annotated[int, Within(0)]
_Positive: TypeAlias = Annotated[int, Within(1)]
_Budget: TypeAlias = Annotated[int, Within(NO_LIMIT)]
_Share: TypeAlias = Annotated[float, Within(0, 1)]
_Penalty: TypeAlias = Annotated[float, Within(-2, 2)]
_Alternatives: TypeAlias = Annotated[int, Within(0, MAX_TOP_LOGPROBS)]


@frozen(kw_only=True)
class NamedSchema:
    name: Any = None
    description: Any = None
    strict: Any = None
    schema: Json | bool | None = None
    """Without one, any JSON object will do."""


@frozen(kw_only=True)
class ResponseFormat(Closed):
    type: Literal["text", "json_object", "json_schema", "structural_tag"]
    json_schema: NamedSchema | None = None
    schema: Json | bool | None = None
    """llama.cpp's spelling, with the type `json_object`."""
    name: str | None = None
    strict: bool | None = None
    format: Any = None
    structures: Any = None
    triggers: Any = None


@frozen(kw_only=True)
class OutputOptions(ConstraintOptions):
    """What a request may choose about its answer. None leaves the choice to the server."""

    on_override: OnOverride | None = None
    locale: str | None = None
    source: str | list[int] | None = None
    decide: bool | None = None
    priors: dict[str, dict[str, float]] | None = None
    finish_within_budget: bool | None = None
    show_schema: bool | None = None
    confidence: bool | None = None


@frozen(kw_only=True)
class StructuredOutputs(OutputOptions, Closed):
    json: Json | bool | str | None = None
    json_object: bool = False
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    structural_tag: Json | str | None = None


@frozen(kw_only=True)
class Request:
    model: str | None = None


@frozen(kw_only=True)
class ConstrainedRequest(Request):
    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs = StructuredOutputs()
    structural_tag: Json | str | None = None
    json_schema: Json | bool | str | None = None
    grammar: str | None = None
    guided_json: Json | bool | str | None = None
    guided_regex: str | None = None
    guided_choice: list[str] | None = None
    guided_grammar: str | None = None
    guided_whitespace_pattern: str | None = None
    guided_decoding_backend: str | None = None
    finish_within_budget: bool | None = None
    show_schema: bool | None = None
    confidence: bool | None = None


@frozen(kw_only=True)
class StreamOptions:
    include_usage: bool = False


@frozen(kw_only=True)
class TextPart:
    type: Literal["text"]
    text: str


@frozen(kw_only=True)
class Prediction:
    type: Literal["content"]
    content: str | list[TextPart]

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "".join(part.text for part in self.content)


@frozen(kw_only=True)
class SamplingRequest(ConstrainedRequest):
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: _Positive = 1
    best_of: _Positive | None = None
    min_tokens: _Count = 0
    temperature: Annotated[float, Within(0, 2)] | None = None
    top_p: _Share | None = None
    top_k: Annotated[int, Within(-1)] | None = None
    min_p: _Share | None = None
    seed: int | None = None
    presence_penalty: _Penalty = 0.0
    frequency_penalty: _Penalty = 0.0
    repetition_penalty: Annotated[float, Within(0.01, 100)] | None = None
    logit_bias: dict[str, Annotated[float, Within(-100, 100)]] = field(factory=dict)
    allowed_token_ids: list[int] | None = None
    stop: str | list[str] | None = None
    stop_token_ids: list[int] = field(factory=list)
    ignore_eos: bool = False
    cache_salt: str = ""
    priority: int = 0
    prediction: Prediction | None = None
    max_tokens: _Budget | None = None
    max_completion_tokens: _Budget | None = None

    @property
    def budget_field(self) -> str:
        return "max_tokens" if self.max_completion_tokens is None else "max_completion_tokens"

    @property
    def budget(self) -> int | None:
        return self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens


@frozen(kw_only=True)
class ChatRequest(SamplingRequest):
    messages: list[Json]
    logprobs: bool = False
    top_logprobs: _Alternatives = 0
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool = True
    withhold_repeated_tools: bool = True
    chat_template_kwargs: Json = field(factory=dict)
    reasoning_effort: str | None = None
    enable_thinking: bool | None = None
    thinking_token_budget: _Count | None = None
    include_reasoning: bool = True
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False


@frozen(kw_only=True)
class CompletionRequest(SamplingRequest):
    prompt: str | list[str | int | list[int]]
    logprobs: _Alternatives | None = None
    echo: bool = False
    add_special_tokens: bool = True


@frozen(kw_only=True)
class CheckRequest(ChatRequest):
    """A chat request that need have no messages, or just a `schema`."""

    messages: list[Json] = field(factory=lambda: [{"role": "user", "content": ""}])
    schema: Json | bool | None = None


@frozen(kw_only=True)
class TokenizeRequest(ChatRequest):
    """A chat request, or a `prompt`."""

    messages: list[Json] = field(factory=list)
    prompt: str | None = None
    add_special_tokens: bool = True
    return_token_strs: bool = False


@frozen(kw_only=True)
class DetokenizeRequest(Request):
    tokens: list[int]


_USE_STRUCTURED_OUTPUTS = "put the constraint in `structured_outputs` or `response_format`"
_USE_CHAT = "use /v1/chat/completions"

# Fields of other servers that would change the reply, with the value (if any) at which they change
# nothing, and advice. They are refused on the routes whose request type lacks them.
_UNSUPPORTED: dict[str, tuple[object, str]] = {
    "add_special_tokens": (False, "the chat template adds them"),
    "audio": (None, "the server writes text only"),
    "bad_words": ([], "use `logit_bias` or a constraint"),
    "chat_template": (None, "the operator sets it with --chat-template"),
    "documents": ([], "put them in a message"),
    "ebnf": (None, _USE_STRUCTURED_OUTPUTS),
    "echo": (False, "use /v1/completions"),
    "enable_thinking": (False, _USE_CHAT),
    "extra_body": ({}, "put its fields at the top level of the request"),
    "format": (None, _USE_STRUCTURED_OUTPUTS),
    "function_call": (None, "use `tool_choice`"),
    "functions": ([], "use `tools`"),
    "include_stop_str_in_output": (False, ""),
    "length_penalty": (1, "there is no beam search"),
    "logits_processors": ([], "use `logit_bias` or a constraint"),
    "max_new_tokens": (None, "use `max_tokens`"),
    "max_output_tokens": (None, "use `max_tokens`"),
    "mirostat": (0, ""),
    "modalities": (["text"], "the server writes text only"),
    "n_predict": (-1, "use `max_tokens`"),
    "nvext": ({}, "put its fields at the top level of the request"),
    "output_config": (None, _USE_STRUCTURED_OUTPUTS),
    "prompt_embeds": (None, ""),
    "prompt_logprobs": (None, "use `echo` with `logprobs` on /v1/completions"),
    "repeat_penalty": (1, "use `repetition_penalty`"),
    "response_schema": (None, _USE_STRUCTURED_OUTPUTS),
    "return_token_ids": (False, "use /tokenize"),
    "return_tokens_as_token_ids": (False, ""),
    "sampling_params": ({}, "put its fields at the top level of the request"),
    "schema": (None, _USE_STRUCTURED_OUTPUTS),
    "skip_special_tokens": (True, ""),
    "stop_sequences": ([], "use `stop`"),
    "suffix": ("", ""),
    "text": (None, "use `response_format`, or /v1/responses"),
    "thinking_token_budget": (None, _USE_CHAT),
    "tool_choice": ("none", _USE_CHAT),
    "tools": ([], _USE_CHAT),
    "top_logprobs": (0, "give the number in `logprobs`"),
    "truncate_prompt_tokens": (None, "shorten the prompt"),
    "typical_p": (1, ""),
    "use_beam_search": (False, ""),
    "web_search_options": (None, "the server runs no tools itself"),
} | dict.fromkeys(fields_dict(StructuredOutputs), (None, "put it in `structured_outputs`"))
_GUIDED_FIELDS = [name for name in dir(ConstrainedRequest) if name.startswith("guided_")]

R = TypeVar("R", bound=Request)


def read_request(body: Json, cls: type[R]) -> R:
    """Read `body`, passing over unknown fields unless the caller would miss their effect."""
    request = structure(body, cls)
    if isinstance(request, ConstrainedRequest):
        known = fields_dict(cls)
        unknown = [name for name, value in body.items() if value is not None and name not in known]
        if len(unknown) > MAX_UNKNOWN_FIELDS:  # Each is compared with every known name.
            refuse("", f"has more than the limit of {MAX_UNKNOWN_FIELDS} unknown fields", "limit_exceeded")
        for name in unknown:
            _check_unknown(name[:80], body[name], known)
        if (form := request.response_format) and form.json_schema and form.json_schema.schema is None:
            _check_schemaless(body["response_format"]["json_schema"])
    return request


def _check_schemaless(named: Json) -> None:
    """A schema that was written in the place of its wrapper, or under a wrong key, would go unenforced."""
    if any(value is not None and key not in fields_dict(NamedSchema) for key, value in named.items()):
        refuse("response_format.json_schema.schema", "is required")


def _check_unknown(name: str, value: object, known: Collection[str]) -> None:
    if name in _UNSUPPORTED:
        neutral, advice = _UNSUPPORTED[name]
        if value != neutral:
            refuse(name, f"is not supported here{advice and ': '}{advice}", "unsupported_parameter")
    elif name.lower().startswith("guided"):
        refuse(name, f"is not a known field. These are: {', '.join(_GUIDED_FIELDS)}")
    elif meant := get_close_matches(name.lower(), known, n=1, cutoff=0.85):
        refuse(name, f"is not a known field. Did you mean `{meant[0]}`?")
