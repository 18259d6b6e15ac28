"""The user's schema: loading it, and finding its fields."""

import json
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import jsonschema_rs

from socore import ConfigError
from socore.backend import subschemas
from socore_extract.files import read_data

Json: TypeAlias = dict[str, Any]
Keys: TypeAlias = tuple[str, ...]

_MORE_KEYS = ("additionalProperties", "unevaluatedProperties", "patternProperties", "dependentSchemas")
_BRANCHES = ("allOf", "anyOf", "oneOf")
_QUOTABLE = {"string", "number", "integer"}
# Not what is under `if`, `not`, `contains` or `propertyNames`, which only test a value or a key.
_DESCRIBES_A_VALUE = re.compile(
    r"(/(properties|patternProperties|\$defs|definitions|prefixItems|allOf|anyOf|oneOf)/[^/]*"
    r"|/items(/\d+)?|/additionalProperties)*"
)


def load_schema(name: str, *, quote: bool = False) -> "Schema":
    """`name` is a JSON or YAML file, or `module:PydanticModel`."""
    is_model = re.fullmatch(r"[\w.]+:[\w.]+", name) and not Path(name).exists()
    written = _from_model(name) if is_model else read_data(Path(name))
    if not isinstance(written, dict):
        raise ConfigError(f"{name} must hold a JSON Schema, which is an object.")
    try:
        return Schema(written, quote=quote)
    except ValueError as error:
        raise ConfigError(f"{name} {error}.") from None


def _from_model(name: str) -> Any:
    sys.path.insert(0, str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name).model_json_schema()
    except Exception as error:  # The user's own module may raise anything.
        raise ConfigError(f"Cannot load the Pydantic model {name}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.pop(0)


def field_name(keys: Keys) -> str:
    return ".".join(keys) or "value"


def as_pointer(keys: Iterable[str | int]) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def pointer_keys(pointer: str) -> list[str]:
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]


def types_of(subschema: Json) -> set[str]:
    written = subschema.get("type", [])
    return {written} if isinstance(written, str) else set(written)


class Schema:
    def __init__(self, root: Json, *, quote: bool = False) -> None:
        """Raises ValueError if `root` is not a schema."""
        try:
            self._validator = jsonschema_rs.validator_for(root, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"is not a valid schema: {str(error).splitlines()[0]}") from None
        self.root = json.loads(json.dumps(root))
        if quote:
            _add_quotes(self.root)
        self.has_quotes = any(each.get("x-quote") for _, each in subschemas(self.root))
        top = self.resolve(self.root)
        self.is_list = types_of(top) == {"array"} and isinstance(top.get("items", {}), dict)
        """Whether a document has a list of records, rather than one."""
        self.fields = dict(self._fields(top.get("items") if self.is_list else top, (), ()))
        """The subschema of each column that a record fills. Lists and open objects take one column."""

    def resolve(self, subschema: Any) -> Json:
        """Look through local references, and through a choice between one schema and null."""
        seen = []
        while isinstance(subschema, dict) and subschema not in seen:
            seen.append(subschema)
            keyword, target = self._stands_for(subschema)
            if not isinstance(target, dict):
                return subschema
            subschema = target | {key: value for key, value in subschema.items() if key != keyword}
        return {}

    def fault(self, value: Any) -> str | None:
        """Say where `value` first breaks the schema, if it does."""
        for error in self._validator.iter_errors(value):
            return f"{as_pointer(error.instance_path) or 'the whole'} fails {error.schema_path[-1]}"
        return None

    def _stands_for(self, subschema: Json) -> tuple[str, Any]:
        reference = subschema.get("$ref", "")
        if reference == "#" or reference.startswith("#/"):
            with suppress(LookupError, TypeError, ValueError):
                target: Any = self.root
                for key in pointer_keys(unquote(reference[1:])):
                    target = target[int(key) if isinstance(target, list) else key]
                return "$ref", target
        for keyword in _BRANCHES:
            branches = [each for each in subschema.get(keyword, ()) if each != {"type": "null"}]
            if len(branches) == 1 and "properties" not in subschema:
                return keyword, branches[0]
        return "", None

    def _fields(self, written: Any, keys: Keys, above: tuple[Json, ...]) -> Iterator[tuple[Keys, Json]]:
        subschema = self.resolve(written)
        properties = subschema.get("properties")
        is_open = any(
            subschema.get(keyword, False) is not False for keyword in (*_MORE_KEYS, *_BRANCHES, "if")
        )
        if (
            not properties
            or is_open
            or properties in above
            or set(subschema.get("required", ())) - set(properties)
        ):
            yield keys, subschema
            return
        for key, member in properties.items():
            yield from self._fields(member, (*keys, key), (*above, properties))


def _add_quotes(root: Json) -> None:
    """Leave alone a value that has options or a format, which a text seldom writes in just that way."""
    for pointer, subschema in subschemas(root):
        is_plain = types_of(subschema) & _QUOTABLE and not subschema.keys() & {"enum", "const", "format"}
        if is_plain and _DESCRIBES_A_VALUE.fullmatch(pointer):
            subschema.setdefault("x-quote", True)
