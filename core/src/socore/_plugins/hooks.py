"""The hooks that plugins implement. Each runs per start-up or per grammar, never per token."""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pluggy
from attrs import field, frozen

from socore._plugins.command import Command
from socore._plugins.constraint import Constraint
from socore._plugins.formats import ReasoningFormat, ToolFormat
from socore._plugins.matcher import CompiledGrammar, Unsupported
from socore._plugins.route import Route
from socore._plugins.runner import Checkpoint, Runner
from socore._plugins.task import Task
from socore._plugins.vocabulary import Vocabulary

if TYPE_CHECKING:
    from socore._config import EngineArgs

hookspec = pluggy.HookspecMarker("socore")
hookimpl = pluggy.HookimplMarker("socore")


def _names(names: Iterable[str]) -> frozenset[str]:
    return frozenset(names)


@frozen(kw_only=True)
class Description:
    """What a plugin says of itself."""

    summary: str = ""
    priority: int = 0
    """`auto` tries higher priorities first."""
    abilities: frozenset[str] = field(factory=frozenset, converter=_names)
    """For a backend, the constraints and the optional matcher methods that it has.

    Constraints: `json_schema`, `regex`, `choice` (a `Choice` of `Literal`s, or one `Literal`), `gbnf`,
    `lark`, `compose` (any tree of `Concat`, `Choice` and `Repeat` over `Literal`, `FreeText` and its
    other leaves), `special_token`, `structural_tag`. Methods: `test_tokens`, `rollback`,
    `forced_tokens`. `recursion` says that a recursive schema may nest to any depth, which `gbnf` and
    `lark` imply.

    For a platform, the models that it takes beyond those that every platform is offered: `family:NAME`,
    `stored:METHOD` and `lora`.
    """


@hookspec(firstresult=True)
def describe() -> Description:
    """Any plugin: declare a priority and abilities."""


@hookspec(firstresult=True)
def unavailable(probe: bool) -> str | None:
    """Any plugin: say why it cannot work here. Only with `probe` may it import torch or ask a device."""


@hookspec(firstresult=True)
def options_schema() -> Mapping[str, Any]:
    """Any plugin: a JSON Schema object whose `properties` are its options, with descriptions and defaults."""


@hookspec(firstresult=True)
def validate_grammar(constraint: Constraint, options: Mapping[str, Any]) -> Sequence[Unsupported]:
    """Backend: list everything in `constraint` that `compile` would not enforce."""


@hookspec(firstresult=True)
def compile(constraint: Constraint, vocabulary: Vocabulary, options: Mapping[str, Any]) -> CompiledGrammar:
    """Backend: compile a constraint that `validate_grammar` passed, or raise with the reason."""


@hookspec(firstresult=True)
def deserialize(data: bytes, vocabulary: Vocabulary, options: Mapping[str, Any]) -> CompiledGrammar:
    """Backend, optional: rebuild a grammar from `CompiledGrammar.serialize`."""


@hookspec(firstresult=True)
def open_checkpoint(args: EngineArgs) -> Checkpoint | None:
    """Platform, optional: fetch a model that is in the platform's own format, or return None for any other.

    The checkpoint's folder holds the tokenizer's files in Hugging Face's format. Its config has `vocab_size`,
    `eos_token_id`, and a `quantization_config` whose `quant_method` the platform declares as `stored:METHOD`.
    A `ConfigError` is shown unless a later platform opens the model.
    """


@hookspec(firstresult=True)
def make_runner(checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> Runner | None:
    """Platform: load the model, or return None to leave this model to the next platform.

    Raise `ConfigError` for a setting that cannot be honoured.
    """


@hookspec(firstresult=True)
def supports_structured_output(runner: Runner) -> bool:
    """Platform: whether `runner` applies masks. False when not implemented."""


@hookspec(firstresult=True)
def tool_formats() -> Sequence[ToolFormat]:
    """Format plugin: ways in which models write tool calls."""


@hookspec(firstresult=True)
def reasoning_formats() -> Sequence[ReasoningFormat]:
    """Format plugin: ways in which models mark their thinking."""


@hookspec(firstresult=True)
def commands() -> Sequence[Command]:
    """App: subcommands of `core`."""


@hookspec(firstresult=True)
def routes() -> Sequence[Route]:
    """App: HTTP routes, which get the same key check, limits, metrics and cancellation as built-in ones."""


@hookspec(firstresult=True)
def open_task(path: str, args: EngineArgs) -> Task | None:
    """App: load what `--task` names, before the model loads, or return None to leave it to the next app."""
