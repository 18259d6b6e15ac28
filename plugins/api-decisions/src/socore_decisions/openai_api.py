"""POST /v1/decisions."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta

from socore import RouteRequest
from socore_decisions.deciding import Decider
from socore_decisions.questions import (
    MAX_OPTIONS,
    MAX_QUESTIONS,
    Content,
    Image,
    Inquiry,
    Json,
    Option,
    Question,
    as_text,
    confidence,
    expected_level,
    likeliest,
)
from socore_decisions.wire import Closed, Typed, read, refuse


class _Cacheable(Typed, kw_only=True):
    prompt_cache_breakpoint: Json | None = None
    """Changes nothing: the server caches every prefix."""


class _Text(_Cacheable, tag="input_text"):
    text: str


class _Image(_Cacheable, tag="input_image"):
    image_url: str
    detail: Literal["low", "high", "auto", "original"] | None = None


class _Data(Typed, tag="input_json"):
    data: Json | list[Json]


class _OutputText(Typed, tag="output_text"):
    text: str


class _Refusal(Typed, tag="refusal"):
    refusal: str


_Part = _Text | _Image | _Data | _OutputText | _Refusal


class _Item(Typed, kw_only=True):
    id: str | None = None
    status: Literal["in_progress", "completed", "incomplete"] | None = None


class _Message(_Item, tag="message"):
    role: Literal["user", "developer", "system", "assistant"]
    content: str | list[_Part]
    phase: Literal["commentary", "final_answer"] | None = None


class _Call(_Item, kw_only=True):
    call_id: str
    name: str
    namespace: str | None = None


class _FunctionCall(_Call, tag="function_call"):
    arguments: str


class _CustomCall(_Call, tag="custom_tool_call"):
    input: str


class _Output(_Item, tag="function_call_output"):
    call_id: str
    output: str | list[_Part]


class _CustomOutput(_Output, tag="custom_tool_call_output"):
    pass


_AnyItem: Any = _Message | _FunctionCall | _CustomCall | _Output | _CustomOutput


class _Question(Typed, kw_only=True):
    instructions: str | list[_Text | _Image | _Data]
    name: str | None = None


class _Predicate(_Question, tag="predicate"):
    pass


class _Option(Closed):
    value: str | bool
    description: str | None = None


class _Choice(_Question, tag="choice"):
    choices: Annotated[list[_Option], Meta(min_length=2, max_length=MAX_OPTIONS)]


class _Level(Closed):
    label: str
    description: str | None = None


class _Score(_Question, tag="score"):
    levels: Annotated[list[_Level], Meta(min_length=1, max_length=MAX_OPTIONS)]


class _Request(Closed):
    input: str | Annotated[list[Json], Meta(min_length=1)]
    questions: Annotated[list[_Predicate | _Choice | _Score], Meta(min_length=1, max_length=MAX_QUESTIONS)]
    model: str | None = None
    prompt_cache_key: str | None = None

    # These change nothing here.
    prompt_cache_options: Json | None = None
    safety_identifier: str | None = None


async def create(decider: Decider, request: RouteRequest) -> Json:
    inquiry = await asyncio.to_thread(read_inquiry, request.body)
    outcome = await decider.decide(request, inquiry)
    return {
        "model": outcome.model,
        "answers": list(map(_answer, inquiry.questions, outcome.probabilities)),
        "usage": {
            "input_tokens": outcome.input_tokens,
            "input_tokens_details": {"cached_tokens": outcome.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": outcome.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": outcome.input_tokens + outcome.output_tokens,
        },
    }


def read_inquiry(body: Json) -> Inquiry:
    asked = read(body, _Request)
    return Inquiry(
        model=asked.model,
        input=(asked.input,) if isinstance(asked.input, str) else tuple(_transcript(asked.input)),
        input_param="input",
        questions=[_question(each, f"questions[{index}]") for index, each in enumerate(asked.questions)],
        cache_salt=asked.prompt_cache_key or "",
    )


def _transcript(given: Sequence[Json]) -> Iterator[str | Image]:
    """A conversation is what the questions are about, so the model reads it and takes no part in it."""
    items = [read({"type": "message"} | each, _AnyItem, f"input[{at}]") for at, each in enumerate(given)]
    tools = {item.call_id: item.name for item in items if isinstance(item, _Call)}
    for index, item in enumerate(items):
        param = f"input[{index}]"
        yield "\n\n" if index else ""
        if isinstance(item, _Message):
            yield "" if len(items) == 1 and item.role == "user" else f"{item.role}: "
            yield from _content(item.content, f"{param}.content")
        elif isinstance(item, _Output):
            if item.call_id not in tools:
                refuse(f"{param}.call_id", "matches no call in `input`")
            yield f"result of {tools[item.call_id]}: "
            yield from _content(item.output, f"{param}.output")
        else:
            name = f"{item.namespace}.{item.name}" if item.namespace else item.name
            yield f"assistant calls {name}: {item.input if isinstance(item, _CustomCall) else item.arguments}"


def _content(parts: str | Sequence[_Part] | None, param: str = "") -> Content:
    if parts is None or isinstance(parts, str):
        return (parts,) if parts else ()
    pieces: list[str | Image] = []
    for index, part in enumerate(parts):
        if isinstance(part, _Image):
            pieces.append(Image(part.image_url, f"{param}[{index}].image_url", part.detail or "auto"))
        elif isinstance(part, _Data):
            pieces.append(as_text(part.data))
        else:
            pieces.append(part.refusal if isinstance(part, _Refusal) else part.text)
        pieces.append("\n")
    return tuple(pieces[:-1])


def _question(asked: _Question, param: str) -> Question:
    instructions = _content(asked.instructions, f"{param}.instructions")
    if isinstance(asked, _Score):
        levels = [Option(each.label, _content(each.description)) for each in asked.levels]
        return Question(kind="score", name=asked.name, param=param, instructions=instructions, options=levels)
    if not isinstance(asked, _Choice):
        return Question(kind="predicate", name=asked.name, param=param, instructions=instructions)
    values = [each.value for each in asked.choices]
    for index, value in enumerate(values):
        if value in values[:index]:
            refuse(f"{param}.choices[{index}].value", "repeats an earlier choice")
    options = [Option(each.value, _content(each.description)) for each in asked.choices]
    return Question(kind="choice", name=asked.name, param=param, instructions=instructions, options=options)


def _answer(question: Question, probabilities: Sequence[float] | None) -> Json:
    if probabilities is None:
        return {"type": "refusal", "name": question.name}
    answer = {"type": question.kind, "name": question.name}
    if question.kind == "predicate":
        return answer | {"probability": probabilities[0]}
    pairs = list(zip((option.value for option in question.options), probabilities, strict=True))
    if question.kind == "choice":
        listed = [{"value": value, "probability": each} for value, each in pairs]
        result: Json = {"choice": pairs[likeliest(probabilities)][0]}
    else:
        listed = [
            {"value": at, "label": label, "probability": each} for at, (label, each) in enumerate(pairs)
        ]
        result = {"score": expected_level(probabilities)}
    return answer | result | {"confidence": confidence(question, probabilities), "probabilities": listed}
