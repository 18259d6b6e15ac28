"""What `core check` tells of a constraint, as JSON."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from socore._constraints.analysis.schema import Note, remarks
from socore._constraints.compiling.attempt import CompileContext
from socore._constraints.compiling.enforcement import Enforcement, Refusal
from socore._constraints.compiling.selection import shortfall
from socore._constraints.decoding.prepared import Prepared
from socore._errors import ConstraintError
from socore._plugins.constraint import Constraint, JsonSchema, nodes


def verdict(outcome: Prepared | ConstraintError) -> dict[str, Any]:
    """Say what a request with this constraint would get."""
    if isinstance(outcome, ConstraintError):
        error = {"message": outcome.message, "pointer": outcome.pointer}
        return {
            "servable": False,
            "backend": None,
            "fallback_reason": None,
            "checked_on_text": [],
            "error": error,
        }
    return {
        "servable": True,
        "backend": outcome.backend,
        "fallback_reason": outcome.fallback_reason,
        "checked_on_text": list(outcome.checked_on_text),
        "error": None,
    } | ({"kept_in_order": outcome.kept_in_order} if outcome.kept_in_order else {})


def remark_entries(_: CompileContext, constraint: Constraint) -> list[dict[str, Any]]:
    """List what each schema has that is read leniently or ignored. It runs in a worker."""
    found: dict[tuple[Any, ...], dict[str, Any]] = {}  # A tool's schema may occur twice in the tree.
    for node in nodes(constraint):
        if isinstance(node, JsonSchema):
            with suppress(ConstraintError, RecursionError):  # The verdict names the fault.
                found |= {
                    (node.param, one): one._asdict() | {"param": node.param} for one in remarks(node.schema)
                }
    return list(found.values())


def backend_entry(name: str, outcome: Enforcement | Refusal, *, text_checks: bool) -> dict[str, Any]:
    """Say what one backend would do with each keyword."""
    if isinstance(outcome, Refusal):
        return _entry(name, "refused", outcome.reason, map(_keyword, outcome.notes))
    keywords = [_keyword(note) for leaf in outcome.leaves.values() for note in leaf.notes]
    if not outcome.checked():
        return _entry(name, "enforced", None, keywords)
    if text_checks:
        return _entry(name, "checked", None, keywords)
    refused = (one | {"tier": "refused"} if one["tier"] == "checked" else one for one in keywords)
    return _entry(name, "refused", shortfall(outcome, text_checks=False).reason, refused)


def _entry(name: str, status: str, reason: str | None, keywords: Iterable[dict[str, str]]) -> dict[str, Any]:
    return {"name": name, "status": status, "reason": reason, "keywords": list(keywords)}


def _keyword(note: Note) -> dict[str, str]:
    return {"keyword": note.keyword, "pointer": note.pointer, "tier": note.tier, "reason": note.reason}
