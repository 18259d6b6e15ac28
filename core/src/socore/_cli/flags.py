"""Flags and their help, derived from the fields of the settings classes."""

import argparse
import json
import os
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, TypeVar

from attrs import frozen

from socore._cli.parser import Parser, RecordSetting
from socore._config.aliases import ALIASES, SECTION, Alias
from socore._config.fields import Setting, settings_of
from socore._config.kinds import Boolean, Object, PluginOptions, Section, Texts
from socore._config.no_op_flags import NO_OP_FLAGS
from socore._config.resolve import resolve
from socore._config.settings import CLASSES, STRUCTURED, EngineArgs, StructuredOutputsConfig
from socore._config.sources import environment_entries, file_entries

T = TypeVar("T")

DEPRECATED = "Deprecated spellings"


@frozen
class Flag:
    key: str
    """The setting's name, dotted where it is inside another."""
    setting: Setting

    @property
    def name(self) -> str:
        return "--" + self.key.replace("_", "-")

    @property
    def default(self) -> str:
        """The default as a user would type it, or nothing if that is no value."""
        default = self.setting.default
        if default is None or isinstance(self.setting.kind, Section | Object | PluginOptions | Texts):
            return ""
        if self.setting.kind.metavar == "BYTES":
            for unit, size in (("G", 2**30), ("M", 2**20)):
                if default % size == 0:
                    return f"{default // size}{unit}"
        return default if isinstance(default, str) else json.dumps(default)


def flags_of(*classes: type, only: Collection[str] | None = None) -> Iterator[Flag]:
    settings = {name: about for name, about in settings_of(*classes).items() if only is None or name in only}
    for name, about in settings.items():
        yield Flag(name, about)
        if isinstance(about.kind, Section):
            yield from (Flag(f"{name}.{key}", inner) for key, inner in settings_of(about.kind.cls).items())
    if SECTION in settings:
        yield from (Flag(name, _alias_setting(alias)) for name, alias in ALIASES.items())


def _alias_setting(alias: Alias) -> Setting:
    target = "--" + ".".join(filter(None, [SECTION, alias.key])).replace("_", "-")
    if alias.deprecated:
        return Setting(DEPRECATED, None, alias.kind, f"Deprecated: use `{target}`. {alias.note}".strip())
    return Setting(STRUCTURED, None, alias.kind, f"The same as `{target}`.")


def add_flags(parser: argparse.ArgumentParser, *classes: type, only: Collection[str] | None = None) -> None:
    """Add `--config` and a flag for each field of `classes`, or for those named in `only`."""
    parser.add_argument("--config", metavar="FILE", help="A YAML file of flag names and values. Flags win.")
    groups: dict[str, Any] = {}
    flags = list(flags_of(*classes, only=only))
    for flag in sorted(flags, key=lambda one: one.setting.group == DEPRECATED):
        title = flag.setting.group
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        default = f" (default: {flag.default})" if flag.default else ""
        _add_flag(groups[title], flag, flag.setting.doc.replace("%", "%%") + default)
        if flag.key.startswith(f"{SECTION}."):
            # The singular spelling has the same dotted keys, which need not fill the help twice.
            _add_flag(parser, Flag(flag.key.replace("outputs", "output"), flag.setting), argparse.SUPPRESS)
    for name, no_op in NO_OP_FLAGS.items() if only is None and EngineArgs in classes else ():
        about = Setting("", None, no_op.kind, "", short=no_op.short)
        _add_flag(parser, Flag(name, about), argparse.SUPPRESS)
    if isinstance(parser, Parser):
        option_flags = [flag.name for flag in flags if isinstance(flag.setting.kind, PluginOptions)]
        parser.more_help = partial(_plugin_help, option_flags)


def _add_flag(group: Any, flag: Flag, help_text: str) -> None:
    kind = flag.setting.kind
    add = partial(group.add_argument, action=RecordSetting, key=flag.key, help=help_text)
    if isinstance(kind, Boolean):
        add(flag.name, f"--no-{flag.name[2:]}", nargs=0)
    else:
        names = filter(None, [flag.name, flag.setting.short])
        add(*names, nargs="+" if isinstance(kind, Texts) else None, metavar=kind.metavar)


def read_flags(namespace: argparse.Namespace, cls: type[T]) -> T:
    """Make the settings of `cls` from the flags, else the YAML file, else the environment."""
    if not hasattr(namespace, "resolved"):
        namespace.resolved = resolve(
            CLASSES,
            getattr(namespace, "settings", []),
            file_entries(namespace.config) if namespace.config else [],
            environment_entries(CLASSES, os.environ),
        )
    values = namespace.resolved.get(SECTION, {}) if cls is StructuredOutputsConfig else namespace.resolved
    return cls(**{name: values[name] for name in settings_of(cls) if name in values})


def _plugin_help(option_flags: list[str]) -> str:
    from socore._cli.plugins import describe_options
    from socore._plugins.registry import Registry

    sections = []
    for plugin in Registry.discover().plugins:
        for flag in option_flags:
            if flag.endswith(f"{plugin.kind}-options") and (text := describe_options(plugin, flag)):
                sections.append(f"\nOptions of the {plugin.kind} {plugin.name}:\n{text}\n")
    return "".join(sections)
