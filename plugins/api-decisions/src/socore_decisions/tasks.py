"""Decisions by a learned task, whose fields are the only questions that it can answer."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from socore import RouteRequest
from socore_decisions.questions import Image, Inquiry, Json, Outcome, Question, as_text
from socore_decisions.wire import refuse


async def decide_by_task(request: RouteRequest, inquiry: Inquiry) -> Outcome:
    for image in (piece for piece in inquiry.input if isinstance(piece, Image)):
        refuse(image.param, "is an image, and a learned task reads only text", "images_unsupported")
    messages = [{"role": "user", "content": "".join(map(str, inquiry.input))}]
    chat = {"model": inquiry.model, "messages": messages, "cache_salt": inquiry.cache_salt}
    reply = await request.call("/v1/chat/completions", chat)
    record, usage = json.loads(reply["choices"][0]["message"]["content"]), reply["usage"]
    fields, chances = dict(_fields(record)), reply["structured_output"]["confidence"]
    return Outcome(
        model=reply["model"],
        probabilities=[_probabilities(question, fields, chances) for question in inquiry.questions],
        input_tokens=usage["prompt_tokens"],
        cached_tokens=usage.get("prompt_tokens_details", {}).get("cached_tokens", 0),
        output_tokens=usage["completion_tokens"],
    )


def _fields(record: Any, steps: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, Any]]]:
    """Yield each value's name, with dots for nesting, and its JSON pointer and itself."""
    if isinstance(record, dict):
        for key, value in record.items():
            yield from _fields(value, (*steps, key))
    else:
        pointer = "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)
        yield ".".join(steps), (pointer, record)


def _probabilities(question: Question, fields: Json, chances: Json) -> Sequence[float] | None:
    """The task's value gets its calibrated chance of being right, and the other options share the rest."""
    name = next(iter(fields)) if question.name is None and len(fields) == 1 else question.name
    if name is None:
        refuse(f"{question.param}.name", "must name a field of the task")
    pointer, value = fields.get(name, (None, None))
    names = [as_text(option.value) for option in question.options]
    if pointer not in chances or as_text(value) not in names:
        return None
    if len(names) == 1:
        return [1.0]
    probabilities = [(1 - chances[pointer]) / (len(names) - 1)] * len(names)
    probabilities[names.index(as_text(value))] = chances[pointer]
    return probabilities
