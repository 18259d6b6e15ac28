"""The trials of the language model: as it came, and with an adapter. Both are asked as when served."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from attrs import evolve

import socore
from socore import ConfigError, GenerationError, RequestError
from socore_extract.prompt import make_messages
from socore_extract.schema import Schema
from socore_learn.encoders.shape import Shape
from socore_learn.folder import ADAPTER
from socore_learn.generating import generate
from socore_learn.learning.adapter import SYSTEM, AdapterLearner
from socore_learn.learning.course import Course
from socore_learn.learning.job import Job, Trial, from_json, to_json
from socore_learn.learning.training import seconds_per_row
from socore_learn.records import NO_ANSWER, Answer, Json, field_of, leaves

_ROWS_AT_ONCE = 8
_MOST_ROWS = 64
"""Of a fold, so that asking does not take the time of training."""
_FEWEST_EPOCHS = 3
"""With fewer, an adapter is no match for encoders that have had all theirs."""
_QUOTED = 0.95


def try_prompt(job: Job, rows: list[int], seconds: float) -> Trial:
    """The model as `core extract` asks it, on as many of `rows` as the time allows."""
    settings = _settings(job, make_messages(job.schema, None, "")[0]["content"], one_line=False)
    stored = job.workspace.once(
        f"prompt-{rows[0]}", lambda: to_json(_ask(job, settings, rows, seconds, None))
    )
    return Trial("prompt", from_json(stored), settings)


def try_adapter(job: Job, end: float, leads: Callable[[Trial], bool], *, has_rival: bool) -> Trial:
    """Go on past the first fold only if that `leads`. Raises ConfigError with the reason not to try."""
    settings, workspace = _settings(job, SYSTEM, one_line=True), job.workspace
    answering = 0.12 * (end - workspace.spent)
    if has_rival and end - workspace.spent < 30 and not workspace.has("adapter-begun"):
        raise ConfigError("No time was left for it. Give more --minutes.")
    learner = AdapterLearner(job.arguments.engine_args, job.shape)

    def answer(rows: list[int]) -> dict[int, Answer]:
        return _ask(job, settings, rows[:_MOST_ROWS], answering, str(course.folder))

    course = Course(job, ADAPTER, learner, job.arguments.engine_args.model, answer)
    if has_rival and not workspace.has("adapter-begun"):
        needed = (
            2
            * _FEWEST_EPOCHS
            * len(job.examples)
            * seconds_per_row(learner, job.examples, course.rows_per_step)
        )
        if needed > end - workspace.spent:
            raise ConfigError(f"It needs --minutes {(workspace.spent + needed) / 55 + 1:.0f} or more.")
    workspace.once("adapter-begun", lambda: True)
    course.begin(end, answering)
    if leads(Trial(ADAPTER, course.answers, settings)):
        course.finish(end)
    return Trial(ADAPTER, course.answers, settings, course.files, course.trained)


def _ask(job: Job, settings: Json, rows: list[int], seconds: float, adapter: str | None) -> dict[int, Answer]:
    args, answers = job.arguments.engine_args, dict[int, Answer]()
    if adapter:
        args = evolve(args, enable_lora=True, lora_modules=(f"{ADAPTER}={adapter}",))

    async def one(row: int) -> Answer:
        chat, fields = partial(service.call, "/v1/chat/completions"), {"model": adapter and ADAPTER}
        try:
            return await generate(chat, settings, job.examples[row].text, fields)
        except (GenerationError, RequestError) as error:
            if isinstance(error, RequestError) and error.code not in (
                "context_length_exceeded",
                "limit_exceeded",
            ):
                raise
            return NO_ANSWER

    async def all_(show: Callable[[float], None]) -> None:
        start = time.monotonic()
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            wave = rows[at : at + _ROWS_AT_ONCE]
            answers.update(zip(wave, await asyncio.gather(*map(one, wave)), strict=True))
            show(len(answers) / len(rows))
            if (time.monotonic() - start) * (1 + _ROWS_AT_ONCE / len(answers)) > seconds:
                break

    with nullcontext() if adapter else job.workspace.paused():
        service = socore.Service(args)
    with (
        closing(service),
        job.workspace.stage(f"Scoring the {'adapter' if adapter else 'model as it came'}") as show,
    ):
        asyncio.run(all_(show))
    return answers


def _settings(job: Job, system: str, *, one_line: bool) -> Json:
    """A field is made a quote if nearly all its labels are the text's own characters."""
    labelled, quoted = Counter[str](), Counter[str]()
    for example in job.examples:
        printed = {(place.location, example.text[place.start : place.end]) for place in example.places}
        for location, value in leaves(example.record):
            labelled[field_of(location)] += 1
            quoted[field_of(location)] += isinstance(value, str) and (location, value) in printed
    schema = Schema(job.schema.root)
    names = {name for name, count in labelled.items() if quoted[name] >= _QUOTED * count}
    _add_quotes(schema, schema.root, job.shape, names)
    longest = max(len(json.dumps(each.record, ensure_ascii=False)) for each in job.examples)
    return {"system": system, "schema": schema.root, "one_line": one_line, "max_tokens": max(longest, 256)}


def _add_quotes(schema: Schema, written: Any, shape: Shape, names: set[str]) -> None:
    subschema = schema.resolve(written)
    if shape.name in names and isinstance(written, dict):
        written.setdefault("x-quote", subschema.get("x-quote", True))
    if shape.items:
        _add_quotes(schema, subschema.get("items"), shape.items, names)
    for key, member in (shape.members or {}).items():
        _add_quotes(schema, subschema["properties"][key], member, names)
