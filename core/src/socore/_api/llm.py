"""Generation in the caller's own process."""

import asyncio
import base64
import json
import threading
import weakref
from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias, overload

from attrs import evolve, field, fields_dict, frozen

from socore._api.requests import ChatRequest
from socore._api.service import Service
from socore._api.wire import Json, refuse
from socore._config import EngineArgs
from socore._config.suggest import nearest
from socore._errors import GenerationError, UnavailableError

Conversation: TypeAlias = Sequence[Mapping[str, Any]]

# A `Result` is one whole text, so it has no place for what these fields of a chat request would bring.
_NOT_FOR_RESULTS = {
    *("model", "messages", "stream", "stream_options", "n", "best_of"),
    *("logprobs", "top_logprobs", "tools", "tool_choice", "parallel_tool_calls", "withhold_repeated_tools"),
}
_FIELDS = fields_dict(ChatRequest).keys() - _NOT_FOR_RESULTS
_OWN = {"schema", "regex", "choices", "grammar", "images"}


@frozen(kw_only=True)
class Result:
    text: str
    finish_reason: str
    """`stop`, or `length` if `max_tokens` cut the text short."""
    reasoning: str = ""
    usage: Mapping[str, Any] = field(repr=False)
    structured_output: Mapping[str, Any] | None = field(default=None, repr=False)
    """The backend that ran, the repairs and any confidence, as in the server's replies."""
    _schema: Any = field(default=None, repr=False, eq=False)

    @property
    def parsed(self) -> Any:
        """The JSON value, or an instance of the type. None with no schema, or if cut short."""
        if self._schema is None or self.finish_reason != "stop":
            return None
        if isinstance(self._schema, Mapping | bool | str):
            return json.loads(self.text)
        try:
            return self._schema.validate_json(self.text)
        except ValueError as error:  # from a validator that JSON Schema cannot express
            raise GenerationError(f"The reply fits the schema, but not the type: {error}") from error


class LLM:
    """A model loaded in this process. `settings` are the fields of `EngineArgs`.

    It runs on threads of its own, so `generate` may be called from any thread, or inside an event loop.
    """

    def __init__(self, model: str | PathLike[str] | EngineArgs | None = None, **settings: Any) -> None:
        if isinstance(model, EngineArgs):
            args = evolve(model, **settings)
        else:
            args = EngineArgs.from_dict(settings if model is None else {"model": str(model), **settings})
        self._service = service = Service(args)
        self._chats = bool(args.chat_template or service._runtime.tokenizer.chat_templates)
        # Enough requests are open to fill every step, however many prompts there are.
        self._window = 2 * args.max_num_seqs
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=_run_loop, args=(self._loop,), name="socore-llm", daemon=True).start()
        self._close = weakref.finalize(self, _shut_down, service, self._loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the engine and the compile workers. It also happens when the interpreter exits."""
        self._close()

    @overload
    def generate(self, prompts: str | Conversation, /, **fields: Any) -> Result: ...
    @overload
    def generate(self, prompts: Sequence[str | Conversation], /, **fields: Any) -> list[Result]: ...
    def generate(
        self,
        prompts: Any,
        /,
        *,
        schema: Any = None,
        regex: str | None = None,
        choices: Sequence[str] | None = None,
        grammar: str | None = None,
        images: Sequence[str | PathLike[str] | bytes] = (),
        **fields: Any,
    ) -> Result | list[Result]:
        """Answer one prompt, or a list of them as one batch. A prompt is text or a list of chat messages.

        `schema` is a JSON schema, or a type that Pydantic knows. `fields` are those of a chat request, such
        as `max_tokens`. A failure raises the `CoreError` that the server would report.

        `images` are files, by path or as bytes. They go before the text of each prompt.
        """
        if not self._close.alive:
            raise UnavailableError("This LLM has been closed.")
        for name in fields.keys() - _FIELDS:
            refuse(name, f"is not an argument of `generate`. {nearest(name, _FIELDS | _OWN)}")
        as_json = schema
        if not isinstance(schema, Mapping | bool | str | None):
            schema = _type_adapter(schema)
            as_json = schema.json_schema()
        constraint = {"json": as_json, "regex": regex, "choice": choices, "grammar": grammar}
        given = {kind: value for kind, value in constraint.items() if value is not None}
        options = fields.get("structured_outputs") or {}
        for kind in given.keys() & options.keys():
            refuse(f"structured_outputs.{kind}", "is given twice: a request can have only one constraint")
        fields["structured_outputs"] = {**options, **given}

        single = isinstance(prompts, str) or _is_conversation(prompts := list(prompts))
        prompts = [prompts] if single else prompts
        if isinstance(images, str | PathLike | bytes):
            refuse("images", "must be a list")
        if parts := [_image_part(image, f"images[{index}]") for index, image in enumerate(images)]:
            if not all(isinstance(prompt, str) for prompt in prompts):
                refuse("images", "goes with prompts that are text. Messages take `image_url` parts")
            prompts = [
                [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}] for text in prompts
            ]
        answering = self._answer_all(prompts, fields)
        future = asyncio.run_coroutine_threadsafe(answering, self._loop)
        try:
            results = [_result(reply, schema) for reply in future.result()]
        finally:
            future.cancel()  # After Ctrl-C, this aborts the jobs.
        return results[0] if single else results

    async def _answer_all(self, prompts: list[Any], fields: Json) -> list[Json]:
        replies: dict[int, Json] = {}
        pending = enumerate(prompts)

        async def work() -> None:
            for index, prompt in pending:
                replies[index] = await self._answer(prompt, fields)

        workers = [asyncio.create_task(work()) for _ in prompts[: self._window]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        return [replies[index] for index in range(len(prompts))]

    async def _answer(self, prompt: Any, fields: Json) -> Any:
        if isinstance(prompt, str) and not self._chats:
            return await self._service.call("/v1/completions", {"prompt": prompt, **fields})
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return await self._service.call("/v1/chat/completions", {"messages": messages, **fields})


def _type_adapter(kind: Any) -> Any:
    try:
        return import_module("pydantic").TypeAdapter(kind)
    except Exception as error:
        refuse(
            "schema", f"must be a JSON schema, or a type that Pydantic is installed for and knows: {error}"
        )


def _image_part(image: str | PathLike[str] | bytes, param: str) -> Json:
    try:
        data = image if isinstance(image, bytes) else Path(image).read_bytes()
    except OSError as error:
        refuse(param, f"cannot be read: {error}")
    return {"type": "image_url", "image_url": {"url": f"data:;base64,{base64.b64encode(data).decode()}"}}


def _is_conversation(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], Mapping)


def _result(reply: Json, schema: Any) -> Result:
    (choice,) = reply["choices"]
    message = choice.get("message") or {"content": choice["text"]}
    return Result(
        text=message["content"],
        finish_reason=choice["finish_reason"],
        reasoning=message.get("reasoning", ""),
        usage=reply["usage"],
        structured_output=reply.get("structured_output"),
        schema=schema,
    )


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # On leaving, it cancels what is still running.
        loop.run_forever()


def _shut_down(service: Service, loop: asyncio.AbstractEventLoop) -> None:
    service.close()
    loop.call_soon_threadsafe(loop.stop)
