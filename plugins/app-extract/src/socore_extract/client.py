"""Requests to a model, which are the same whether it is in this process or behind a URL."""

import asyncio
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from attrs import frozen

import socore
from socore import ConfigError, CoreError, EngineArgs, UnavailableError
from socore_extract.common.remote import HttpError, Remote
from socore_extract.files import RowError, logger
from socore_extract.learned import task_fingerprint, task_folder
from socore_extract.schema import Json

T = TypeVar("T")
Call: TypeAlias = Callable[[str, Json | None], Awaitable[Any]]
"""`Service.call`, or its equal over HTTP."""

_FIRST_WAIT = 1.0
_PASSING_STATUSES = (0, 200, 408, 429, 500, 502, 503, 504)
"""0 is no reply at all, and 200 one that is not JSON, such as a proxy's page."""
_FEW_RETRIES = 2
"""For faults that take long to show or seldom pass: a time-out, a 500, or no server at the start."""


class TooLongError(RowError):
    """The prompt does not leave room for the reply."""


class RefusedError(RowError):
    """The request is refused for something other than its text, such as its schema."""


class ImagesUnsupportedError(RowError):
    """The model takes only text."""


@frozen
class Client:
    _call: Call
    model: str
    context: int
    fingerprint: str
    """Changes with the model's weights, whatever name they are served by."""
    is_task: bool = False

    async def chat(self, body: Json) -> Json:
        """Raise `RowError` for a fault of this request's, and a `CoreError` for one that ends the job."""
        try:
            reply = await self._call("/v1/chat/completions", body | {"model": self.model})
        except CoreError as error:
            options = body.get("structured_outputs", {})
            if error.code == "overridden" and "on_override" not in options:
                # A row with a marked cell is worth more than no row.
                return await self.chat(body | {"structured_outputs": options | {"on_override": "report"}})
            raise await self._explain(error) from None
        match reply:
            case {"structured_output": dict(), "choices": [{"message": dict(), "finish_reason": _}, *_]}:
                return dict(reply)
        raise ConfigError(
            "The reply has no `structured_output`, so it is not a core server's, and is unchecked."
        )

    async def _explain(self, error: CoreError) -> Exception:
        message = error.message
        if error.pointer and error.pointer not in message:
            message += f" (at {error.pointer})"
        if error.status == 413 or error.code == "context_length_exceeded":
            return TooLongError(message)
        if error.code == "images_unsupported":
            return ImagesUnsupportedError(message)
        if error.status == 400 and not str(error.param).startswith("messages"):
            return RefusedError(message)
        if error.status in (400, 422):
            return RowError(message)
        if error.status == 500 or error.code == "timeout":
            with suppress(CoreError):
                await self._call("/health", None)
                return RowError(message)
        # The fault is not this document's, so it gets no row.
        return UnavailableError(f"{message} Run the command again to go on.")


def model_fingerprint(arguments: Namespace) -> str:
    """Return that of the model which `run_with_client` would ask, without loading it."""

    async def read(client: Client) -> str:
        return client.fingerprint

    if arguments.url:
        return asyncio.run(_over_http(arguments, read))
    return task_fingerprint(task) if (task := task_folder(arguments)) else arguments.engine_args.fingerprint()


def run_with_client(arguments: Namespace, work: Callable[[Client], Awaitable[T]]) -> T:
    engine_args: EngineArgs = arguments.engine_args
    if arguments.url:
        if engine_args != EngineArgs(model=engine_args.model, task=engine_args.task):
            logger.warning(
                "With --url the server's own settings apply, and not the engine's flags given here."
            )
        return asyncio.run(_over_http(arguments, work))
    with closing(socore.Service(engine_args)) as service:

        async def in_process() -> T:
            return await work(await _connect(service.call, "the engine", None, task_folder(arguments)))

        return asyncio.run(in_process())


async def _over_http(arguments: Namespace, work: Callable[[Client], Awaitable[T]]) -> T:
    remote = Remote(arguments.url, arguments.api_key, arguments.timeout)

    async def call(path: str, body: Json | None) -> Any:
        attempt = 0
        while True:
            try:
                return await remote.call(path, body)
            except HttpError as error:
                is_unlikely = body is None or error.status == 500 or error.code == "timeout"
                retries = min(arguments.retries, _FEW_RETRIES) if is_unlikely else arguments.retries
                if error.status not in _PASSING_STATUSES or attempt >= retries:
                    raise
                if (asked := _seconds(error.retry_after)) > arguments.timeout:
                    message = f"{remote.url} asks for a wait of {asked:.0f} s, which is above --timeout."
                    raise UnavailableError(message) from None
            await asyncio.sleep(max(asked, min(_FIRST_WAIT * 2**attempt, 60)))
            attempt += 1

    model = arguments.engine_args.model
    try:
        name = None if model == EngineArgs().model else model
        return await work(await _connect(call, remote.url, name, task_folder(arguments)))
    finally:
        await remote.close()


def _seconds(retry_after: str) -> float:
    """The header is a number of seconds, or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


async def _connect(call: Call, where: str, name: str | None, task: Path | None) -> Client:
    try:
        listed = await call("/v1/models", None)
    except CoreError as error:
        raise ConfigError(f"Cannot list the models of {where}. {error.message}") from None
    match listed:
        case {"data": [{"owned_by": "core", "max_model_len": int()}, *_]}:
            models = {each["id"]: each for each in listed["data"]}
        case _:
            raise ConfigError(
                f"{where} is not a core server. Another kind would not check quotes and values."
            )
    name = task.name if task else name or next(iter(models))
    if name not in models:
        raise ConfigError(f"{where} serves {', '.join(models)}, not {name}.")
    return Client(
        call, name, models[name]["max_model_len"], models[name].get("fingerprint", name), bool(task)
    )
