"""What `core check` tells of a constraint, as JSON."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from attrs import asdict

from socore._constraints.analysis.schema import remarks
from socore._constraints.compiling.attempt import CompileContext
from socore._constraints.compiling.enforcement import Enforcement
from socore._constraints.compiling.refusal import Refusal
from socore._constraints.compiling.selection import shortfall
from socore._constraints.decoding.prepared import Prepared
from socore._errors import ConstraintError
from socore._plugins.constraint import Constraint, JsonSchema, nodes


def verdict(outcome: Prepared | ConstraintError) -> dict[str, Any]:
    """Say what a request with this constraint would get."""
    served = outcome if isinstance(outcome, Prepared) else None
    error = outcome if isinstance(outcome, ConstraintError) else None
    return {
        "servable": served is not None,
        "backend": served and served.backend,
        "fallback_reason": served and served.fallback_reason,
        "checked_on_text": list(served.checked_on_text if served else ()),
        "error": error and {"message": error.message, "pointer": error.pointer},
    } | ({"kept_in_order": served.kept_in_order} if served and served.kept_in_order else {})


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
        return _entry(name, "refused", outcome.reason, map(asdict, outcome.notes))
    keywords = [asdict(note) for leaf in outcome.leaves.values() for note in leaf.notes]
    if not outcome.checked():
        return _entry(name, "enforced", None, keywords)
    if text_checks:
        return _entry(name, "checked", None, keywords)
    refused = (one | {"tier": "refused"} if one["tier"] == "checked" else one for one in keywords)
    return _entry(name, "refused", shortfall(outcome, text_checks=False).reason, refused)


def _entry(name: str, status: str, reason: str | None, keywords: Iterable[dict[str, str]]) -> dict[str, Any]:
    return {"name": name, "status": status, "reason": reason, "keywords": list(keywords)}
