"""Loading entry points so that a broken plugin is reported and stops nothing else.

pluggy's own loader stops at the first failed import and skips a repeated name in silence.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy
from attrs import evolve

from socore._config.suggest import nearest
from socore._plugins import hooks
from socore._plugins.command import Command
from socore._plugins.plugin import Plugin, PluginKind
from socore._plugins.route import Route

GROUP = "socore.plugins"
FALLBACK_GROUP = "socore.fallback_plugins"
"""For a package's own copy of another plugin, which is loaded only if no other has its name."""

_KIND_HOOKS: dict[PluginKind, tuple[str, ...]] = {
    "backend": ("compile", "validate_grammar"),
    "platform": ("make_runner", "supports_structured_output"),
    "formats": ("tool_formats", "reasoning_formats"),
    "app": ("commands", "routes", "open_task"),
}
_REQUIRED_HOOKS = {"backend": ("compile", "validate_grammar"), "platform": ("make_runner",)}


class _BrokenPlugin(Exception):
    """A fault that the loader itself found, in words for the plugin's author."""


def load_plugins(extra: Mapping[str, object], *, installed: bool) -> list[Plugin]:
    plugins: list[Plugin] = []
    for plugin, load in _candidates(extra, installed_entry_points() if installed else ()):
        if rival := next((other for other in plugins if other.name == plugin.name and other.hooks), None):
            plugins.append(plugin.failed(f"the name {plugin.name!r} is taken by {rival.distribution}"))
            continue
        try:
            plugins.append(_described(_registered(plugin, load())))
        except (Exception, SystemExit) as error:
            plugins.append(plugin.failed(str(error) if isinstance(error, _BrokenPlugin) else error))
    return plugins


def installed_entry_points() -> list[EntryPoint]:
    points = list(entry_points(group=GROUP))
    for fallback in entry_points(group=FALLBACK_GROUP):
        if all(point.name != fallback.name for point in points):
            points.append(fallback)
    return points


def _candidates(
    extra: Mapping[str, object], points: Iterable[EntryPoint]
) -> Iterator[tuple[Plugin, Callable[[], object]]]:
    """Yield in order of claim to a name: `extra`, the core's and platform-cpu, then by distribution."""
    for name, module in extra.items():
        if module is not None:
            yield Plugin(name=name, distribution="", version=""), partial(extra.get, name)
    installed = []
    for point in points:
        about: Any = point.dist.metadata if point.dist else {"Name": "", "Version": ""}
        installed.append(
            (Plugin(name=point.name, distribution=about["Name"], version=about["Version"]), point)
        )
    installed.sort(
        key=lambda pair: (not pair[1].module.startswith(("socore.", "socore_cpu")), pair[0].distribution)
    )
    for plugin, point in installed:
        if extra.get(plugin.name, plugin) is not None:
            yield plugin, point.load


def _registered(plugin: Plugin, module: object) -> Plugin:
    """Each plugin has a manager of its own, since the core never calls several at once."""
    manager = pluggy.PluginManager("socore")
    manager.add_hookspecs(hooks)
    specs = frozenset(vars(manager.hook))
    manager.register(module, plugin.name)
    callers = {caller.name: caller for caller in manager.get_hookcallers(module) or ()}
    for name, caller in callers.items():
        implementation = caller.get_hookimpls()[0]
        if caller.spec is None and not implementation.optionalhook:
            raise _BrokenPlugin(f"unknown hook {name!r}. {nearest(name, specs)}")
        if caller.spec and (lost := set(implementation.kwargnames) & set(caller.spec.argnames)):
            raise _BrokenPlugin(
                f"hook {name!r} gives {min(lost)!r} a default, so it would never receive its value"
            )
    return evolve(plugin, kind=_kind(callers), hooks=callers)


def _kind(implemented: Mapping[str, object]) -> PluginKind:
    for kind, names in _KIND_HOOKS.items():
        if any(name in implemented for name in names):
            if missing := [name for name in _REQUIRED_HOOKS.get(kind, ()) if name not in implemented]:
                raise _BrokenPlugin(f"a {kind} must implement the hook {missing[0]!r}")
            return kind
    raise _BrokenPlugin("implements no backend, platform, format or app hook. Is @hookimpl missing?")


def _described(plugin: Plugin) -> Plugin:
    try:
        description = plugin.call("describe") or hooks.Description()
        schema = plugin.call("options_schema") or {}
        for hook in _KIND_HOOKS["formats"]:
            if not all(isinstance(one.name, str) for one in plugin.call(hook) or ()):
                return plugin.failed(f"`{hook}` must return formats that have names")
        for hook, cls in (("commands", Command), ("routes", Route)):
            if not all(isinstance(one, cls) for one in plugin.call(hook) or ()):
                return plugin.failed(f"`{hook}` must return a list of {cls.__name__}")
    except (Exception, SystemExit) as error:
        return plugin.failed(error)
    if not isinstance(description, hooks.Description):
        return plugin.failed("`describe` must return a Description")
    if not isinstance(description.priority, int | float):
        return plugin.failed("the priority in its Description must be a number")
    if not isinstance(schema, Mapping) or not isinstance(schema.get("properties", {}), Mapping):
        return plugin.failed("`options_schema` must return a JSON Schema object")
    return evolve(plugin, description=description, options_schema=schema).checked(probe=False)
