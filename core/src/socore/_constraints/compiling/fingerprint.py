"""A constraint's identity in the cache, and the limits that are checked before any work is done on it."""

import hashlib
import json
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import attrs

from socore._constraints.analysis.schema.annotations import without_annotations
from socore._errors import ConstraintError
from socore._plugins.constraint import Constraint, JsonSchema, map_children

MAX_DEPTH = 250
"""Levels of JSON. A schema takes two for each object that it nests, and one for each array."""

_SMALL = 64 << 10
"""Up to this many bytes a constraint keeps its annotations, since repairs take hints from `examples`."""
_ALL_BUT_BRACKETS = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[^][{}"]+')


@attrs.frozen
class Fingerprint:
    constraint: Constraint
    """What is to be compiled: the caller's constraint, less its annotations if it is large."""
    digest: bytes
    size: int


def fingerprint(constraint: Constraint, max_size: int) -> Fingerprint:
    """Hash the constraint. Key order counts, since it is the order of the reply; `param` does not."""
    text = _serialised(constraint, min(max_size, _SMALL))
    if text is None:
        try:
            constraint = _stripped(constraint, max_size)
        except RecursionError:
            raise _too_deep() from None
        text = _serialised(constraint, max_size)
    if text is None:
        raise _too_long(max_size)
    if text.count(b"{") + text.count(b"[") > MAX_DEPTH and _depth(text) > MAX_DEPTH:
        raise _too_deep()
    return Fingerprint(constraint, hashlib.sha256(text).digest(), len(text))


def _stripped(node: Constraint, max_size: int) -> Constraint:
    if not (isinstance(node, JsonSchema) and isinstance(node.schema, Mapping)):
        return map_children(node, lambda child: _stripped(child, max_size))
    if (bare := without_annotations(node.schema, max_size)) is None:
        raise _too_long(max_size)
    return attrs.evolve(node, schema=bare)


def _serialised(constraint: Constraint, limit: int) -> bytes | None:
    """None beyond `limit` bytes. It goes piece by piece, since one call would hold the GIL throughout."""
    encoder = json.JSONEncoder(default=_as_json, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    text = bytearray()
    try:
        for piece in encoder.iterencode(constraint):
            text += piece.encode()
            if len(text) > limit:
                return None
        return bytes(text)
    except RecursionError:
        raise _too_deep() from None
    except UnicodeEncodeError:
        raise ConstraintError("The constraint holds a lone surrogate, which is not text.") from None
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"The constraint is not JSON: {error}.") from None


def _as_json(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if not isinstance(value, Constraint):
        raise TypeError(f"it holds a value of type {type(value).__name__}")
    return [type(value).__name__, *(getattr(value, one.name) for one in attrs.fields(type(value)) if one.eq)]


def _depth(text: bytes) -> int:
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub(b"", text)))


def _too_long(max_size: int) -> ConstraintError:
    return ConstraintError(
        f"The constraint is too long: max_constraint_size is {max_size} bytes, and annotations do not count.",
        code="limit_exceeded",
    )


def _too_deep() -> ConstraintError:
    return ConstraintError(
        f"The constraint is past the nesting limit of {MAX_DEPTH} levels.", code="limit_exceeded"
    )
