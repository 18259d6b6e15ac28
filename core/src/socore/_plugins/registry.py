"""The installed plugins, and the choices among them that the settings ask for."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from attrs import frozen

from socore._config import EngineArgs
from socore._config.suggest import nearest
from socore._errors import ConfigError
from socore._plugins.command import Command
from socore._plugins.formats import ReasoningFormat, ToolFormat
from socore._plugins.loader import load_plugins
from socore._plugins.options import read_options
from socore._plugins.plugin import Plugin, PluginKind
from socore._plugins.task import Task
from socore._plugins.toolkits import INSTALL_CPU

__all__ = ["BUILT_IN", "Plugin", "Registry"]

BUILT_IN = "built-in"
"""The name under which the core registers its own commands, or its own routes."""

logger = logging.getLogger("socore.plugins")


@frozen
class Registry:
    plugins: tuple[Plugin, ...]
    """Broken ones too, by kind and then by falling priority."""

    @classmethod
    def discover(cls, extra: Mapping[str, object] | None = None, *, installed: bool = True) -> Registry:
        """Load every entry point, and the modules or objects in `extra` under the names given.

        A name that `extra` maps to None is left out. Without `installed`, so is every entry point.
        """
        plugins = load_plugins(extra or {}, installed=installed)
        return cls(tuple(sorted(plugins, key=lambda one: (one.kind, -one.description.priority, one.name))))

    def backends(self) -> list[Plugin]:
        """Return the usable backends, highest priority first."""
        return [plugin for plugin in self._of_kind("backend") if plugin.status == "ok"]

    def backend(self, name: str) -> Plugin:
        return _usable(self._named("backend", name), "backend")

    def platforms(self) -> list[Plugin]:
        """Return the platforms that may be usable, highest priority first. No device is asked."""
        return [plugin for plugin in self._of_kind("platform") if plugin.status == "ok"]

    def choose_platforms(self, args: EngineArgs) -> Iterator[Plugin]:
        """Yield the platforms to try, best first. A device is probed only when its turn comes."""
        if args.platform != "auto":
            yield _usable(self._named("platform", args.platform).checked(probe=True), "platform")
            return
        for candidate in self._of_kind("platform"):
            plugin = candidate.checked(probe=True)
            if plugin.status == "ok":
                yield plugin
            else:
                logger.warning("Passing over the platform %s: %s", plugin.name, plugin.reason)

    def tool_formats(self) -> dict[str, ToolFormat]:
        return self._by_name("tool_formats")

    def reasoning_formats(self) -> dict[str, ReasoningFormat]:
        return self._by_name("reasoning_formats")

    def commands(self) -> dict[str, Command]:
        return self._by_name("commands")

    def open_task(self, path: str, args: EngineArgs) -> Task:
        for plugin in self.plugins:
            if plugin.status == "ok" and isinstance(
                task := plugin.call("open_task", path=path, args=args), Task
            ):
                return task
        raise ConfigError(f"--task {path} needs the package app-learn: pip install ./plugins/app-learn")

    def collect(self, hook: str) -> list[tuple[Plugin, Any]]:
        """Return each item that a usable plugin lists in `hook`: the core's own, then by priority."""
        usable = [plugin for plugin in self.plugins if plugin.status == "ok"]
        usable.sort(key=lambda one: (one.name != BUILT_IN, -one.description.priority))
        return [(plugin, item) for plugin in usable for item in plugin.call(hook) or ()]

    def warn_of_failures(self) -> None:
        for plugin in self.plugins:
            if plugin.status == "failed":
                logger.warning("The plugin %s failed to load: %s", plugin.name, plugin.reason)

    def check(self, args: EngineArgs) -> None:
        """Raise ConfigError for any name or option in `args` that no installed plugin answers to."""
        self.warn_of_failures()
        config = args.structured_outputs_config
        if config.backend != "auto":
            self.backend(config.backend)
        if args.platform != "auto":
            _usable(self._named("platform", args.platform), "platform")
        self._check_options("backend", config.backend_options)
        self._check_options("platform", args.platform_options)
        _check_format("tool call parser", args.tool_call_parser, self.tool_formats())
        _check_format("reasoning parser", config.reasoning_parser, {"auto": None, **self.reasoning_formats()})

    def _check_options(self, kind: PluginKind, by_plugin: Mapping[str, Mapping[str, Any]]) -> None:
        for name, given in by_plugin.items():
            plugin = self._named(kind, name)
            read_options(_usable(plugin, kind) if plugin.status == "failed" else plugin, given)

    def _of_kind(self, kind: PluginKind) -> list[Plugin]:
        return [plugin for plugin in self.plugins if plugin.kind == kind]

    def _named(self, kind: PluginKind, name: str) -> Plugin:
        # A plugin that failed to load has no kind, and its reason is the answer that helps.
        for plugin in (*self._of_kind(kind), *self._of_kind("unknown")):
            if plugin.name.replace("_", "-") == name.replace("_", "-"):
                return plugin
        installed = [plugin.name for plugin in self._of_kind(kind)]
        remedy = INSTALL_CPU if (kind, name) == ("platform", "cpu") else nearest(name, installed)
        raise ConfigError(f"No {kind} named {name!r} is installed. {remedy}")

    def _by_name(self, hook: str) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for _, item in self.collect(hook):
            named.setdefault(item.name, item)
        return named


def _usable(plugin: Plugin, kind: PluginKind) -> Plugin:
    if plugin.status != "ok":
        raise ConfigError(f"The {kind} {plugin.name} cannot be used: {plugin.reason}")
    return plugin


def _check_format(what: str, name: str | None, known: Mapping[str, object]) -> None:
    if name is not None and name not in known:
        raise ConfigError(f"Unknown {what} {name!r}. {nearest(name, known)}")
