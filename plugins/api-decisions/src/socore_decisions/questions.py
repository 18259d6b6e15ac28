"""A request and its outcome, in terms that both APIs share."""

import json
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from attrs import frozen

Json: TypeAlias = dict[str, Any]

MAX_QUESTIONS = 400
MAX_OPTIONS = 255


@frozen
class Image:
    url: str
    param: str
    """Its place in the request."""
    detail: str = "auto"


Content: TypeAlias = tuple[str | Image, ...]
"""Pieces that follow each other with nothing between them."""


@frozen
class Option:
    value: str | bool
    description: Content = ()


@frozen(kw_only=True)
class Question:
    kind: Literal["predicate", "choice", "score"]
    name: str | None
    param: str
    instructions: Content
    options: Sequence[Option] = (Option(True), Option(False))
    """A predicate has these two, and a score has its levels from the lowest."""


@frozen(kw_only=True)
class Inquiry:
    model: str | None
    """None is the server's own."""
    input: Content
    input_param: str
    questions: Sequence[Question]
    cache_salt: str = ""


@frozen(kw_only=True)
class Outcome:
    model: str
    probabilities: Sequence[Sequence[float] | None]
    """For each question, those of its options. None where a learned task's answer is none of them."""
    input_tokens: int
    cached_tokens: int
    output_tokens: int = 0


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def likeliest(probabilities: Sequence[float]) -> int:
    return probabilities.index(max(probabilities))


def expected_level(probabilities: Sequence[float]) -> float:
    return sum(level * each for level, each in enumerate(probabilities))


def confidence(question: Question, probabilities: Sequence[float]) -> float:
    """0 where all options are equally likely, and 1 where one is certain. Near levels count as near."""
    count, best = len(probabilities), likeliest(probabilities)
    if count == 1:
        return 1.0
    if question.kind == "score":
        spread = sum(each * abs(level - best) for level, each in enumerate(probabilities))
        widest = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
    else:
        spread, widest = 1 - probabilities[best], 1 - 1 / count
    return max(1 - spread / widest, 0.0)
