"""From settings as they were written, in any spelling and from any source, to one value for each."""

import json
import logging
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import attrs
from attrs import frozen

from socore._config.aliases import ALIASES, SECTION
from socore._config.fields import Setting, settings_of
from socore._config.kinds import Boolean, Object, PluginOptions, Section, from_text, read_as
from socore._config.no_op_flags import NO_OP_FLAGS, NoOpFlag
from socore._config.suggest import nearest
from socore._errors import ConfigError

logger = logging.getLogger("socore.config")

Path = tuple[str, ...]


@frozen
class Entry:
    """One key and its value, as written. The key may be dotted, and may be an alias."""

    key: str
    value: Any
    place: str
    """The flag, the variable, or the file, line and key."""
    flag: bool = False


@frozen
class _Leaf:
    path: Path
    value: Any
    place: str
    setting: Setting | None
    """None for a plugin's option, which only that plugin's schema can read."""


def resolve(classes: Sequence[type], *sources: Iterable[Entry]) -> dict[str, Any]:
    """Return keyword arguments for `classes`. An earlier source wins over a later one.

    Within a source a repeated spelling overrides itself, and two spellings that disagree are an error.
    """
    settings = settings_of(*classes)
    values: dict[Path, Any] = {}
    for source in sources:
        leaves = [leaf for entry in source for leaf in _entry_leaves(entry, settings)]
        values |= _agreed_values(leaf for leaf in leaves if leaf.path not in values)
    nested: dict[str, Any] = {}
    for (*parents, name), value in sorted(values.items(), key=lambda item: len(item[0])):
        level = nested
        for parent in parents:
            inner = level.get(parent)
            level[parent] = dict(inner) if isinstance(inner, Mapping) else {}
            level = level[parent]
        level[name] = value
    return nested


def dict_entries(settings: Mapping[str, Any]) -> list[Entry]:
    return [Entry(str(key), value, str(key)) for key, value in settings.items()]


def _agreed_values(leaves: Iterable[_Leaf]) -> dict[Path, Any]:
    values: dict[Path, Any] = {}
    first: dict[Path, _Leaf] = {}
    for leaf in {(leaf.path, leaf.place): leaf for leaf in leaves}.values():
        value = leaf.setting.read(leaf.value, leaf.place) if leaf.setting else leaf.value
        earlier = first.setdefault(leaf.path, leaf)
        if values.setdefault(leaf.path, value) != value:
            shown = "" if leaf.setting and leaf.setting.secret else f" ({values[leaf.path]!r} and {value!r})"
            raise ConfigError(f"{earlier.place} conflicts with {leaf.place}{shown}. Keep one of them.")
    return values


def _entry_leaves(entry: Entry, settings: Mapping[str, Setting]) -> list[_Leaf]:
    name, value = _undot(entry.key, entry.value)
    aliases, no_op = (ALIASES, NO_OP_FLAGS) if SECTION in settings else ({}, {})
    if name in settings and isinstance(settings[name].kind, Object):
        return _object_leaves(entry, settings[name])
    if name in settings:
        return list(_leaves((name,), value, entry.place, settings[name]))
    if name.startswith("no_") and name.removeprefix("no_") in {*settings, *aliases, *no_op}:
        return _entry_leaves(_negated(entry), settings)
    if name in no_op:
        return [] if value is None else _no_op_leaves(no_op[name], value, entry.place, settings)
    if name not in aliases:
        raise ConfigError(f"{entry.place}: unknown setting. {nearest(name, [*settings, *aliases])}")
    if value is None:
        return []
    try:
        translated = aliases[name].translate(value)
    except ConfigError as error:
        raise ConfigError(f"{entry.place}: {error.message}") from None
    leaves = list(_leaves((SECTION,), translated, entry.place, settings[SECTION]))
    if aliases[name].deprecated:
        _warn_once(f"{entry.place} is deprecated. Use instead: {_replacement(leaves, entry.flag)}")
    return leaves


def _object_leaves(entry: Entry, setting: Setting) -> list[_Leaf]:
    """A dotted key sets one member. Its value is JSON, or else the text itself."""
    name, *keys = entry.key.replace("-", "_").split(".")
    if not keys:
        members = setting.read(entry.value, entry.place)
        return [_Leaf((name, key), value, entry.place, None) for key, value in members.items()]
    return [_Leaf((name, *keys), from_text(entry.value), entry.place, None)]


def _no_op_leaves(flag: NoOpFlag, value: Any, place: str, settings: Mapping[str, Setting]) -> list[_Leaf]:
    flag.check(value, place)
    _warn_once(f"{place} changes nothing here: {flag.fact}.")
    name, agreed = flag.agrees_with or ("", None)
    return [_Leaf((name,), agreed, place, settings[name])] if name in settings else []


def _negated(entry: Entry) -> Entry:
    """Turn `no-x: true`, which is how a file names the flag `--no-x`, into `x: false`."""
    negated = not read_as(Boolean(), entry.value, entry.place)
    return attrs.evolve(entry, key=entry.key[len("no-") :], value=negated)


def _undot(key: Any, value: Any) -> tuple[str, Any]:
    name, dot, rest = str(key).partition(".")
    return name.replace("-", "_"), {rest: value} if dot else value


def _leaves(path: Path, value: Any, place: str, setting: Setting) -> Iterator[_Leaf]:
    if isinstance(setting.kind, PluginOptions):
        for plugin, options in _members(value, place):
            for name, option in _members(options, place, split=False):
                yield _Leaf((*path, plugin, name), option, _within(place, name), None)
    elif isinstance(setting.kind, Section):
        inner = settings_of(setting.kind.cls)
        for name, member in _members(value, place):
            if name not in inner:
                raise ConfigError(f"{place}: unknown key {name!r}. {nearest(name, inner)}")
            yield from _leaves((*path, name), member, _within(place, name), inner[name])
    else:
        yield _Leaf(path, value, place, setting)


def _members(value: Any, place: str, *, split: bool = True) -> list[tuple[str, Any]]:
    if value is None:
        return []
    given = attrs.asdict(value, recurse=False) if attrs.has(type(value)) else value
    members = read_as(Object(), given, place)
    if split:
        return [_undot(key, member) for key, member in members.items()]
    return [(str(key).replace("-", "_"), member) for key, member in members.items()]


def _within(place: str, name: str) -> str:
    return place if name in place.lower().replace("-", "_") else f"{place} ({name})"


def _replacement(leaves: Iterable[_Leaf], flag: bool) -> str:
    text = json.dumps({path[-1]: value for path, value in _agreed_values(leaves).items()})
    return f"--{SECTION.replace('_', '-')} {shlex.quote(text)}" if flag else f"{SECTION}: {text}"


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
