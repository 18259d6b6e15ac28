"""An OpenAI-compatible inference server for structured output."""

from importlib import import_module
from typing import TYPE_CHECKING

from socore._config import EngineArgs, FrontendArgs, StructuredOutputsConfig, split_settings
from socore._errors import (
    ConfigError,
    ConstraintError,
    CoreError,
    GenerationError,
    RequestError,
    UnavailableError,
)
from socore._plugins.command import Command
from socore._plugins.formats import ArgumentFormat, ReasoningFormat, ToolFormat
from socore._plugins.hooks import Description, hookimpl
from socore._plugins.route import Reply, Route, RouteRequest
from socore._plugins.task import Task

if TYPE_CHECKING:
    from socore._api.llm import LLM, Result
    from socore._api.service import Service

__all__ = [
    "LLM",
    "ArgumentFormat",
    "Command",
    "ConfigError",
    "ConstraintError",
    "CoreError",
    "Description",
    "EngineArgs",
    "FrontendArgs",
    "GenerationError",
    "ReasoningFormat",
    "Reply",
    "RequestError",
    "Result",
    "Route",
    "RouteRequest",
    "Service",
    "StructuredOutputsConfig",
    "Task",
    "ToolFormat",
    "UnavailableError",
    "hookimpl",
    "split_settings",
]

# These bring in the whole engine, which a plugin or `core --help` has no use for.
_LAZY = {"LLM": "llm", "Result": "llm", "Service": "service"}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import_module("socore._config.system").require_posix()
        return getattr(import_module(f"socore._api.{_LAZY[name]}"), name)
