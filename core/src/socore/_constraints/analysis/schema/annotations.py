"""Strip a schema of the text that constrains nothing."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from socore._constraints.analysis.schema.dialects import KEYWORDS, STRUCTURE
from socore._plugins.pointer import steps
from socore._plugins.subschemas import subschemas, walk

_MEANINGFUL = frozenset({*KEYWORDS, *STRUCTURE, "nullable"})
_PROSE = ("title", "description", "$comment")
_REFERENCE = re.compile(r'"\$(?:ref|dynamicRef|recursiveRef)": ("[^"\\]*+(?:\\.[^"\\]*+)*+")')


def without_annotations(schema: Mapping[str, Any], max_size: int) -> Any:
    """Return a copy with no annotations or unknown keywords, but for those that a reference may lead into.

    None if what is left would surely have over `max_size` bytes.
    """
    size = 0
    for _, node in subschemas(schema):
        size += len("{}") + sum(len(keyword) + len('"":0') for keyword in node.keys() & _MEANINGFUL)
        size += sum(len(name) + len('"":,') for name in _names(node.get("properties")))
        if size > max_size:
            return None
    text = json.dumps(schema, default=dict)
    fragments = (json.loads(quoted).partition("#")[2] for quoted in set(_REFERENCE.findall(text)))
    referenced = {step for fragment in fragments for step in steps(unquote(fragment))}
    root = json.loads(text)
    for _, node in subschemas(root):
        for keyword in node.keys() - _MEANINGFUL:
            if keyword in referenced and not isinstance(node[keyword], str):
                _drop_prose(node[keyword])
            else:
                del node[keyword]
    return root


def _names(properties: Any) -> Iterable[str]:
    return map(str, properties) if isinstance(properties, Mapping) else ()


def _drop_prose(value: Any) -> None:
    """Under an unknown keyword a mapping may be a schema or a table of them, but a string is never one."""
    for _, node in walk(value):
        for keyword in _PROSE:
            if isinstance(node.get(keyword), str):
                del node[keyword]
