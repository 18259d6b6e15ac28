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

from socore import ConfigError, ConstraintError
from socore.app import read_data, remarks, standardised, validator
from socore.backend import subschemas
from socore_extract.files import logger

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
    model, written = _from_model(name) if is_model else (None, read_data(name))
    if not isinstance(written, dict):
        raise ConfigError(f"{name} must hold a JSON Schema, which is an object.")
    try:
        schema = Schema(written, quote=quote, model=model)
    except ValueError as error:
        raise ConfigError(f"{name} {error}.") from None
    for remark in remarks(written):
        words = f"{name}: {remark.keyword} at {remark.pointer} is {remark.kind}: {remark.reason}."
        if remark.suggestion:  # A misspelt keyword would leave every row of the job unchecked.
            raise ConfigError(f"{words} Did you mean {remark.suggestion!r}?")
        logger.warning(
            "%s: %s at %s: %s (%s).", name, remark.keyword, remark.pointer, remark.reason, remark.kind
        )
    return schema


def _from_model(name: str) -> tuple[Any, Any]:
    """Return the model and its schema."""
    sys.path.insert(0, str(Path.cwd()))
    try:
        model = pkgutil.resolve_name(name)
        return model, model.model_json_schema()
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


def _possible_types(subschema: Json) -> list[str]:
    """For a subschema with no `type`, what its options or its branches show."""
    names = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
    types = {names.get(type(option), "object") for option in subschema.get("enum", ())}
    for branch in (*subschema.get("anyOf", ()), *subschema.get("oneOf", ())):
        types |= (types_of(branch) if isinstance(branch, dict) else None) or {"string", "object"}
    return sorted(types)


class Schema:
    def __init__(self, root: Json, *, quote: bool = False, model: Any = None) -> None:
        """Raises ValueError if `root` is not a schema by the server's rules."""
        try:
            remarks(root)
            self._validator = validator(root)
        except (ConstraintError, RecursionError) as error:
            raise ValueError(f"is not a valid schema: {str(error).rstrip('.')}") from None
        self.model = model
        """The Pydantic model that it came from, if any."""
        self.root = json.loads(json.dumps(root))
        if "$schema" not in root:  # What other tools write, such as "OBJECT", is then understood.
            for _, subschema in subschemas(self.root):
                standard = standardised(subschema)
                subschema.clear()
                subschema.update(standard)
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
                types = [] if "type" in subschema else _possible_types(subschema)
                return subschema | {"type": types} if types else subschema
            subschema = target | {key: value for key, value in subschema.items() if key != keyword}
        return {}

    def lists(self) -> dict[str, Keys]:
        """The fields of a single record that are lists, by name."""
        found = (keys for keys, each in self.fields.items() if types_of(each) - {"null"} == {"array"})
        return {} if self.is_list else {field_name(keys): keys for keys in found}

    def item_fields(self, keys: Keys) -> dict[Keys, Json]:
        """As `fields`, for an item of the list at `keys`."""
        return dict(self._fields(self.fields[keys].get("items"), keys, ()))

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
