"""A name that requests give as `model`, and that a plugin answers."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from attrs import frozen

from socore._config import EngineArgs

_Json = dict[str, Any]


@frozen(kw_only=True)
class Task:
    name: str
    """A chat request that names no model goes to the first task."""
    fingerprint: str
    """Changes whenever the task's answers may."""
    engine_args: EngineArgs
    """The given settings, with the model and the adapters that the task needs."""
    chat: Callable[[_Json, Callable[[_Json], Awaitable[Any]]], Awaitable[_Json | AsyncGenerator[Any, None]]]
    """From a chat request, and a function that asks the server's models, to the reply or its chunks."""
