"""A task behind the chat API: a text in, and a record out with the values that a person should check."""

import json
import os
import secrets
import time
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from attrs import evolve

from socore import ConfigError, EngineArgs, GenerationError, Task
from socore.app import validator
from socore_learn import folder as files
from socore_learn.calibration import Calibration
from socore_learn.encoders.method import Encoders
from socore_learn.generating import Chat, generate
from socore_learn.records import Answer, Json, field_of, leaves, pointer
from socore_learn.request import TaskRequest, read_request

MODEL_SETTINGS = ("model", "revision", "dtype", "quantization")


def open_task(path: str, args: EngineArgs) -> Task:
    folder = Path(os.path.abspath(path))  # noqa: PTH100 - A link keeps its own name, which `resolve` would lose.
    settings = files.read_settings(Path(path))
    learned = _Learned(folder, settings, args)
    model = settings["engine"]["model"]
    if args.model == EngineArgs().model and path == args.tasks[0]:
        args = evolve(args, model=model)
    has_moved = Path(model).is_absolute() and not Path(model).exists()
    if args.model == model or str(Path(args.model).resolve()) == model:
        unset = (name for name in MODEL_SETTINGS if getattr(args, name) == getattr(EngineArgs(), name))
        args = evolve(args, **{name: settings["engine"][name] for name in unset})
    elif settings["method"] != "encoders" and not (has_moved and Path(args.model).exists()):
        raise ConfigError(f"The task {path} needs the model {model}, not {args.model}. Give it as --model.")
    if learned.adapter:
        modules = (*args.lora_modules, f"{learned.adapter}={folder / files.ADAPTER}")
        args = evolve(args, enable_lora=True, lora_modules=modules)
    fingerprint = files.digest(folder / files.SETTINGS)[:16]
    return Task(name=folder.name, fingerprint=fingerprint, engine_args=args, chat=learned.chat)


class _Learned:
    def __init__(self, folder: Path, settings: Json, args: EngineArgs) -> None:
        self._name, self._settings = folder.name, settings
        self._validator = validator(json.loads((folder / files.SCHEMA).read_bytes()))
        self._calibration = Calibration(**settings["calibration"])
        method = settings["method"]
        self.adapter = f"{folder.name}:adapter" if method == "adapter" else None
        self._encoders = (
            Encoders(folder, settings[method], args.download_dir) if method == "encoders" else None
        )

    async def chat(self, body: Json, ask: Chat) -> Json | AsyncGenerator[Any, None]:
        request = read_request(body)
        if self._encoders:
            answer = await self._encoders.answer(request.text)
        else:
            settings = self._settings[self._settings["method"]]
            model = {"model": self.adapter} if self.adapter else {}
            answer = await generate(ask, settings, request.text, request.fields | model)
        for whose, check in (("task's", self._validator), ("request's", request.validator)):
            for error in check.iter_errors(answer.record) if check else ():
                place = pointer(error.instance_path)
                raise GenerationError(
                    f"The record fails {error.schema_path[-1]} of the {whose} schema.", pointer=place
                )
        return self._reply(request, answer)

    def _report(self, answer: Answer) -> Json:
        own, threshold = answer.report["confidence"], self._settings["threshold"]
        confidence = {
            pointer(location): self._calibration.chance(field_of(location), own.get(pointer(location), 0))
            for location, _ in leaves(answer.record)
        }
        unsure = [at for at, chance in confidence.items() if threshold is None or chance < threshold]
        sources = {at: each | {"message": 0} for at, each in answer.report.get("sources", {}).items()}
        review = list(dict.fromkeys([*unsure, *answer.report["overridden"]]))
        return answer.report | {"confidence": confidence, "sources": sources, "review": review}

    def _reply(self, request: TaskRequest, answer: Answer) -> Json | AsyncGenerator[Any, None]:
        head = {"id": f"chatcmpl-{secrets.token_hex(16)}", "created": int(time.time()), "model": self._name}
        message = {"role": "assistant", "content": json.dumps(answer.record, ensure_ascii=False)}
        usage = answer.usage or dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
        report = {"structured_output": self._report(answer)}
        choice = {"index": 0, "logprobs": None, "finish_reason": "stop"}
        if not request.stream:
            choices = [choice | {"message": message | {"refusal": None}}]
            return head | {"object": "chat.completion", "choices": choices, "usage": usage} | report
        chunks: list[Json] = [
            {"choices": [choice | {"delta": message, "finish_reason": None}]},
            {"choices": [choice | {"delta": {}}]},
            *[{"choices": [], "usage": usage}] * request.include_usage,
        ]
        chunks[-1] |= report
        return _stream([head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks])


async def _stream(chunks: list[Json]) -> AsyncGenerator[list[Json], None]:
    yield chunks
