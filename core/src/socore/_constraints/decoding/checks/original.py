"""Validates a reply against the schema as the caller wrote it, and explains failures."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

import jsonschema_rs

from socore._constraints.analysis.schema import validator
from socore._constraints.analysis.schema.rewriting import path_in
from socore._constraints.decoding.repair.variants import words
from socore._plugins.pointer import as_pointer, steps
from socore._plugins.subschemas import DEFINITIONS, children, walk

_MAX_EXPLAINED = 200_000
"""Schema nodes times values. Explaining a failure visits every branch of every union again for each way
of reaching it, so it can take exponential time and memory where `is_valid` takes none."""
_MAX_UNROLLED = 5000
_MAX_CONSTANTS = 100
_MAX_CONSTANT_LENGTH = 200
_BEYOND_A_DOUBLE = re.compile(rb"[0-9.]{17}|[0-9][eE]")

_DESCENDING = frozenset({"additionalProperties", "items", "patternProperties", "prefixItems", "properties"})
_UNION_ERRORS = (jsonschema_rs.ValidationErrorKind.AnyOf, jsonschema_rs.ValidationErrorKind.OneOfNotValid)


class Violation(NamedTuple):
    keyword: str
    pointer: str
    path: tuple[str | int, ...]
    message: str
    missing: str | None = None
    """The key that `required` or a dependency asks for."""
    weight: int = 1
    """How many edits it takes at least."""


class Original:
    """Validators for a schema and its subschemas. They are built on first use, but for the root's."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self._validators = {"": validator(schema)}

    def accepts(self, subschema: str, instance: Any) -> bool:
        return self._validator(subschema).is_valid(instance)

    def accepts_text(self, subschema: str, written: bytes | bytearray) -> bool:
        return all(map(self._validator(subschema).is_valid, _readings(written)))

    def explainable(self, subschema: str, depth: int, values: int) -> bool:
        """Whether `violations` is cheap for an instance of this depth and size."""
        try:
            return self._unrolled_size(_resolve(self._schema, subschema), depth, {}) * values < _MAX_EXPLAINED
        except (LookupError, TypeError, ValueError, RecursionError):
            return False

    def violations(self, subschema: str, written: bytes) -> list[Violation]:
        """List what is wrong. Of a union, only the branch that comes nearest counts."""
        found = (
            list(self._flatten(self._validator(subschema).iter_errors(one))) for one in _readings(written)
        )
        return next(filter(None, found), [])

    def constants(self, subschema: str) -> list[Any]:
        """The values and bounds that the schema mentions, those of `subschema` first."""
        near: Any = None
        with suppress(LookupError, TypeError, ValueError):
            near = _resolve(self._schema, subschema)
        return _distinct([*islice(constants(near), _MAX_CONSTANTS), *self._all_constants])

    @cached_property
    def _all_constants(self) -> list[Any]:
        return _distinct(list(islice(constants(self._schema), 10 * _MAX_CONSTANTS)))

    @cached_property
    def _rebased(self) -> bool:
        """Whether a subschema is a document of its own, in which a pointer means something else."""
        ids = (node.get("$id", node.get("id")) for pointer, node in walk(self._schema) if pointer)
        return any(isinstance(one, str) and not one.startswith("#") for one in ids)

    def _unrolled_size(self, node: Any, depth: int, sizes: dict[tuple[int, int], float]) -> float:
        """Count the subschemas that apply down to `depth` in an instance, with references written out."""
        if depth < 0 or not isinstance(node, Mapping):
            return 0
        if len(sizes) > _MAX_UNROLLED:
            raise ValueError("too large to measure")
        key = (id(node), depth)
        if key not in sizes:
            sizes[key] = math.inf  # what a cycle finds
            parts = [
                (one, depth - (k in _DESCENDING)) for k, _, one in children(node) if k not in DEFINITIONS
            ]
            if "$dynamicRef" in node or "$recursiveRef" in node:
                return math.inf
            if (reference := node.get("$ref")) is not None:
                if self._rebased or not (reference == "#" or str(reference).startswith("#/")):
                    return math.inf
                parts.append((_resolve(self._schema, unquote(reference[1:])), depth))
            sizes[key] = 1 + sum(self._unrolled_size(*part, sizes) for part in parts)
        return sizes[key]

    def _validator(self, subschema: str) -> jsonschema_rs.Validator:
        if subschema not in self._validators:
            self._validators[subschema] = validator(self._schema, subschema)
        return self._validators[subschema]

    def _flatten(self, errors: Any) -> Iterator[Violation]:
        for error in errors:
            if isinstance(error.kind, _UNION_ERRORS) and error.kind.context:
                branches = [list(self._flatten(branch)) for branch in error.kind.context]
                yield from min(branches, key=_remoteness(len(error.instance_path)))
            else:
                yield self._violation(error)

    def _violation(self, error: jsonschema_rs.ValidationError) -> Violation:
        pointer = as_pointer(path_in(self._schema, error.schema_path))
        keyword = str(error.schema_path[-1]) if error.schema_path else "false"
        missing = getattr(error.kind, "property", None)
        weight = self._contains_gap(pointer, error.instance) if keyword.lower().endswith("contains") else 1
        return Violation(keyword, pointer, tuple(error.instance_path), error.message, missing, weight)

    def _contains_gap(self, pointer: str, items: Any) -> int:
        parent = pointer.rpartition("/")[0]
        with suppress(LookupError, TypeError, ValueError):
            schema = _resolve(self._schema, parent)
            if "contains" in schema:
                count = sum(self.accepts(f"{parent}/contains", item) for item in items)
                return int(
                    max(schema.get("minContains", 1) - count, count - schema.get("maxContains", count), 1)
                )
        return 1


def _readings(written: bytes | bytearray) -> Iterator[Any]:
    """Read long numbers both as the doubles that most clients will see, and as they are written."""
    yield json.loads(written.decode())
    if _BEYOND_A_DOUBLE.search(written):
        yield json.loads(written.decode(), parse_float=Decimal)


def distance(violations: list[Violation]) -> int:
    return sum(violation.weight for violation in violations)


def _remoteness(depth: int) -> Callable[[list[Violation]], tuple[bool, int]]:
    """Rank a union's branches: one for another type of value is the farthest, whatever else it lacks."""
    return lambda branch: (
        any(v.keyword == "type" and len(v.path) == depth for v in branch),
        distance(branch),
    )


def _resolve(schema: Any, pointer: str) -> Any:
    for key in steps(pointer):
        schema = schema[int(key)] if isinstance(schema, list) else schema[key]
    return schema


def constants(schema: Any) -> Iterator[Any]:
    for _, node in walk(schema):
        for keyword, value in node.items():
            if keyword in ("enum", "examples") and isinstance(value, list):
                yield from value[:_MAX_CONSTANTS]
            elif keyword == "const" or (isinstance(value, int | float) and not isinstance(value, bool)):
                yield value
            elif keyword == "pattern" and isinstance(value, str):
                yield from words(value)


def _distinct(values: list[Any]) -> list[Any]:
    """Deep values are left out: put into a reply, they would undo the bound on explaining it."""
    encoded = ((json.dumps(value), value) for value in values)
    small = {text: one for text, one in encoded if len(text) <= _MAX_CONSTANT_LENGTH and _is_flat(one)}
    return list(small.values())[:_MAX_CONSTANTS]


def _is_flat(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return not any(isinstance(one, dict | list) for one in inner)
