"""TypeSafe's POST /v1/systemone, and its list of models."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, TypeAlias

from msgspec import Meta

from socore import GenerationError, Route, RouteRequest
from socore_decisions.assets import MAX_ASSETS, Assets, inline_parts
from socore_decisions.deciding import Decider
from socore_decisions.questions import (
    MAX_OPTIONS,
    MAX_QUESTIONS,
    Inquiry,
    Json,
    Option,
    Question,
    confidence,
    expected_level,
    likeliest,
)
from socore_decisions.wire import Closed, Typed, read, refuse

_DEFAULT_MODEL = "jev-latest"
"""What the SDK sends when it is given no model. It stands for the server's own."""

_PREFIX = "/typesafe"
"""The end of the SDK's base URL. Without one, it would ask for /v1/models, which has OpenAI's shape."""

_Value: TypeAlias = str | Json | list[Any]


class _Question(Typed, kw_only=True):
    instructions: _Value | None = None


class _Outcomes(Closed):
    true: _Value | None = None
    false: _Value | None = None


class _Noul(_Question, tag="noul"):
    criteria: _Outcomes | None = None


class _Choice(_Question, tag="choice"):
    criteria: Annotated[dict[str, _Value | None], Meta(min_length=1, max_length=MAX_OPTIONS)]


class _Score(_Question, tag="score"):
    criteria: Annotated[list[_Value], Meta(min_length=1, max_length=MAX_OPTIONS)]


_AnyQuestion: Any = _Noul | _Choice | _Score


class _Request(Closed):
    state: _Value
    questions: Annotated[dict[str, Json], Meta(min_length=1, max_length=MAX_QUESTIONS)]
    model: str = _DEFAULT_MODEL
    assets: Annotated[Json, Meta(max_length=MAX_ASSETS)] | None = None
    parts: dict[str, str] | None = None
    """From `inline_parts`."""


def routes(decider: Decider) -> list[Route]:
    handler = partial(create, decider)
    route = partial(Route, id_header="x-typesafe-request-id")
    return [
        route(method="POST", path="/v1/systemone", handler=handler, to_json=inline_parts),
        route(method="POST", path=f"{_PREFIX}/v1/systemone", handler=handler, to_json=inline_parts),
        route(method="GET", path=f"{_PREFIX}/v1/models", handler=list_models),
    ]


async def list_models(request: RouteRequest) -> Json:
    return {"models": [_metadata(model) for model in (await request.call("/v1/models"))["data"]]}


def _metadata(model: Json) -> Json:
    """A checkpoint has no release date, so that is the day on which the server loaded it."""
    inputs = "text and images" if "image" in model["input_modalities"] else "text"
    description = f"A language model for {inputs}, with a context of {model['max_model_len']} tokens."
    return {
        "name": model["id"],
        "description": "A learned task, which answers for its fields." if model["task"] else description,
        "release_date": datetime.fromtimestamp(model["created"], UTC).date().isoformat(),
    }


async def create(decider: Decider, request: RouteRequest) -> Json:
    inquiry = await asyncio.to_thread(read_inquiry, request.body)
    outcome = await decider.decide(request, inquiry)
    answers = {
        question.name: _answer(question, probabilities, request.body["questions"][question.name])
        for question, probabilities in zip(inquiry.questions, outcome.probabilities, strict=True)
    }
    usage = {"input_tokens": outcome.input_tokens, "output_tokens": outcome.output_tokens}
    return {"model": outcome.model, "answers": answers, "usage": usage}


def read_inquiry(body: Json) -> Inquiry:
    asked = read(body, _Request)
    assets = Assets(asked.assets or {}, asked.parts or {})
    inquiry = Inquiry(
        model=None if asked.model == _DEFAULT_MODEL else asked.model,
        input=assets.content(asked.state),
        input_param="state",
        questions=[_question(name, each, assets) for name, each in asked.questions.items()],
    )
    assets.check_all_used()
    return inquiry


def _question(name: str, given: Json, assets: Assets) -> Question:
    param = f"questions.{name[:80]}"
    if given.get("type") == "box":
        problem = (
            'is "box", but this server scores options, and cannot locate things in an image. '
            "Ask a `choice` among regions, or a `noul` about one"
        )
        refuse(f"{param}.type", problem, "unsupported_parameter")
    asked = read(given, _AnyQuestion, param)
    fields: Json = {"name": name, "param": param, "instructions": assets.content(asked.instructions)}
    if isinstance(asked, _Choice):
        options = [Option(value, assets.content(each)) for value, each in asked.criteria.items()]
        return Question(kind="choice", options=options, **fields)
    if isinstance(asked, _Score):
        return Question(kind="score", options=[_level(each, assets) for each in asked.criteria], **fields)
    outcomes = asked.criteria or _Outcomes()
    options = [Option(True, assets.content(outcomes.true)), Option(False, assets.content(outcomes.false))]
    if not (fields["instructions"] or any(option.description for option in options)):
        refuse(param, "needs `instructions` or `criteria`")
    return Question(kind="predicate", options=options, **fields)


def _level(criterion: _Value, assets: Assets) -> Option:
    """A level has no label but its description, if that is plain text."""
    content = assets.content(criterion)
    return (
        Option(criterion) if isinstance(criterion, str) and content == (criterion,) else Option("", content)
    )


def _answer(question: Question, probabilities: Sequence[float] | None, asked: Json) -> Json:
    if probabilities is None:
        message = f"The task's answer to `{question.param}` is none of the question's options."
        raise GenerationError(message, param=question.param)
    if question.kind == "predicate":
        return {"type": "noul", "noul": probabilities[0]}
    if question.kind == "choice":
        keys = list(asked["criteria"])
        result: Json = {"choice": keys[likeliest(probabilities)]}
    else:
        keys = list(map(str, range(len(probabilities))))
        legend = dict(zip(keys, asked["criteria"], strict=True))
        result = {"score": expected_level(probabilities), "legend": legend}
    return {
        "type": question.kind,
        **result,
        "confidence": confidence(question, probabilities),
        "probabilities": dict(zip(keys, probabilities, strict=True)),
    }
