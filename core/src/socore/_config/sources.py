"""The YAML file and the environment, as entries to resolve."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from socore._config.fields import settings_of
from socore._config.files import read_text
from socore._config.kinds import Section
from socore._config.resolve import Entry
from socore._config.suggest import closest
from socore._errors import ConfigError

if TYPE_CHECKING:
    import yaml

logger = logging.getLogger("socore.config")

_PREFIX = "CORE_"
_DEEPEST = 16


def variable_name(key: str) -> str:
    return _PREFIX + key.replace(".", "_").upper()


def environment_entries(classes: Sequence[type], environ: Mapping[str, str]) -> list[Entry]:
    """Read the variables that stand for settings. An empty one counts as unset."""
    keys: dict[str, str] = {}
    for name, setting in settings_of(*classes).items():
        inner = settings_of(setting.kind.cls) if isinstance(setting.kind, Section) else {}
        keys |= {variable_name(key): key for key in (name, *(f"{name}.{member}" for member in inner))}
        if setting.variable:
            keys[setting.variable] = name
    # Other programs use the prefix too, so an unknown variable is no error.
    for unknown in environ.keys() - keys.keys():
        if unknown.startswith(_PREFIX) and (close := closest(unknown, keys, cutoff=0.9)):
            logger.warning("%s is not a setting. Did you mean %s?", unknown, close[0])
    return [Entry(key, environ[name].strip(), name) for name, key in keys.items() if environ.get(name)]


def file_entries(path: str) -> list[Entry]:
    """Read a YAML file whose keys are flag names."""
    import yaml

    text = read_text(path)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark]
        start = f" ({error.context} that starts on line {marks[0]})" if marks[0] != marks[-1] else ""
        raise ConfigError(f"{path}, line {marks[-1]}: not valid YAML: {error.problem}{start}.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{path}, line {line}: not valid YAML: {error.reason}.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply.") from None
    if root is None or root.tag.endswith(":null"):
        return []
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{path}, line {root.start_mark.line + 1}: expected lines such as `port: 8000`.")
    return list(_node_entries(root, path, ()))


def _node_entries(mapping: yaml.Node, path: str, parents: tuple[str, ...]) -> Iterator[Entry]:
    """Flatten nested mappings into dotted keys, so that each keeps its own line."""
    for key_node, node in mapping.value:
        keys = (*parents, str(key_node.value))
        place = f"{path}, line {key_node.start_mark.line + 1}: {keys[-1]}"
        if node.tag.endswith(":map") and node.value and not _is_option(keys):
            yield from _node_entries(node, path, keys)
        else:
            yield Entry(".".join(keys), _plain(node, place, _DEEPEST), place)


def _is_option(keys: tuple[str, ...]) -> bool:
    """Whether the keys end in `*_options.PLUGIN.OPTION`, or go too deep. Such a value is taken whole."""
    names = ".".join(keys).split(".")
    return len(names) > 3 or (len(names) == 3 and names[0].endswith("options"))


def _plain(node: yaml.Node, place: str, depth: int) -> Any:
    """Keep scalars as text for the setting's kind to read: YAML's own guess turns 0123 into 83."""
    if depth == 0:
        raise ConfigError(f"{place} is nested too deeply.")
    if node.tag.endswith(":seq"):
        return [_plain(item, place, depth - 1) for item in node.value]
    if node.tag.endswith(":map"):
        return {str(key.value): _plain(value, place, depth - 1) for key, value in node.value}
    return None if node.tag.endswith(":null") else node.value
