"""`core plugins list` and `core plugins show`."""

import argparse
import json
import shutil
import sys
import textwrap
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any

from socore._cli.table import format_table
from socore._config.suggest import nearest
from socore._errors import ConfigError
from socore._plugins.options import declared_options
from socore._plugins.registry import Plugin, Registry

_COLUMNS = ("name", "kind", "distribution", "version", "status", "reason")
_OPTION_FLAGS = {"backend": "--structured-outputs-config.backend-options", "platform": "--platform-options"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    listing = commands.add_parser("list", help="List every plugin, and why any is unusable.")
    listing.set_defaults(name=None)
    show = commands.add_parser("show", help="Show one plugin's abilities and options.")
    show.add_argument("name", metavar="NAME")
    for command in (listing, show):
        command.add_argument("--json", action="store_true", help="Print JSON.")
        command.add_argument("--probe", action="store_true", help="Ask the devices too, which imports torch.")


def run(namespace: argparse.Namespace) -> int:
    with redirect_stdout(sys.stderr):  # What a plugin prints must not spoil the JSON.
        installed = Registry.discover().plugins
        plugins = [plugin for plugin in installed if namespace.name in (None, plugin.name)]
        if namespace.probe:
            plugins = [plugin.checked(probe=True) for plugin in plugins]
    if namespace.name is None:
        rows = [{column: getattr(plugin, column) for column in _COLUMNS} for plugin in plugins]
        cells = [[cell or "" for cell in row.values()] for row in rows]
        print(
            json.dumps(rows, indent=2)
            if namespace.json
            else format_table([[*map(str.upper, _COLUMNS)], *cells])
        )
        return 0
    if not plugins:
        names = [plugin.name for plugin in installed]
        raise ConfigError(
            f"No plugin named {namespace.name!r} is installed. {nearest(namespace.name, names)}"
        )
    print(json.dumps(_details(plugins[0]), indent=2) if namespace.json else _page(plugins[0]))
    return 0


def _details(plugin: Plugin) -> dict[str, Any]:
    details = {column: getattr(plugin, column) for column in _COLUMNS} | {
        "summary": plugin.description.summary,
        "priority": plugin.description.priority,
        "abilities": sorted(plugin.description.abilities),
    }
    for hook in ("tool_formats", "reasoning_formats", "commands"):
        if plugin.status == "ok" and plugin.implements(hook):
            details[hook] = [one.name for one in plugin.call(hook) or ()]
    if plugin.status == "ok" and plugin.implements("routes"):
        details["routes"] = [f"{one.method} {one.path}" for one in plugin.call("routes") or ()]
    return details | {"options": declared_options(plugin)}


def _page(plugin: Plugin) -> str:
    rows = [
        [f"{key.replace('_', ' ')}:", ", ".join(value) if isinstance(value, list) else str(value)]
        for key, value in _details(plugin).items()
        if key != "options" and value not in (None, "", [])
    ]
    options = describe_options(plugin, _OPTION_FLAGS[plugin.kind]) if plugin.kind in _OPTION_FLAGS else ""
    return format_table(rows) + (f"\noptions:\n{options}" if options else "")


def describe_options(plugin: Plugin, flag: str) -> str:
    """Return help for a plugin's options, as dotted keys of `flag`."""
    width = max(shutil.get_terminal_size().columns - 2, 40)
    lines = []
    for name, schema in declared_options(plugin).items():
        default = f" (default: {json.dumps(schema['default'])})" if "default" in schema else ""
        text = f"{schema.get('description', '')}{default}".strip()
        lines.append(f"  {flag}.{plugin.name}.{name} {_metavar(schema)}")
        lines += textwrap.wrap(text, width, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def _metavar(schema: Mapping[str, Any]) -> str:
    if "enum" in schema:
        return (
            "{" + ",".join(one if isinstance(one, str) else json.dumps(one) for one in schema["enum"]) + "}"
        )
    types = schema.get("type", "value")
    return "|".join([types] if isinstance(types, str) else types).upper()
