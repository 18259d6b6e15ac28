"""Conformance kits for plugins: subclass one in a test module and supply a `plugin` fixture. Needs pytest."""

from typing import TYPE_CHECKING, Any

from socore._plugins.options import read_options
from socore._plugins.registry import Plugin, Registry
from socore._plugins.toolkits import cpu_module, grammar_module
from socore.testing._batches import Chunk, make_batch

if TYPE_CHECKING:
    from socore_cpu.testing.conformance import PlatformConformance
    from socore_grammar.testing.conformance import BackendConformance

__all__ = [
    "BackendConformance",
    "Chunk",
    "PlatformConformance",
    "Plugin",
    "load_plugin",
    "make_batch",
    "read_options",
]

_NAME = "plugin-under-test"


def load_plugin(module: object) -> Plugin:
    """Load a module or an object as the core would if it were installed."""
    return Registry.discover({_NAME: module}, installed=False).plugins[0]


def __getattr__(name: str) -> Any:
    if name == "BackendConformance":
        return grammar_module("testing.conformance").BackendConformance
    if name == "PlatformConformance":  # It compares with transformers, so it comes with platform-cpu.
        return cpu_module("testing.conformance").PlatformConformance
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
