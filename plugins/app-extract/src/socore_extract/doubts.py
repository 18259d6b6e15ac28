"""Reasons for a person to check a value."""

import json
from collections.abc import Iterator
from typing import Any

from attrs import frozen


@frozen
class Doubt:
    kind: str
    """What the summary counts it as, such as "overridden" or "left out"."""
    reason: str
    """For the person who checks the cell."""
    pointer: str = ""
    """From the value that holds the doubt to the one that it is about, which may be absent."""


def reported_doubts(report: dict[str, Any]) -> Iterator[Doubt]:
    """Yield what a reply's `structured_output` says against its values, by pointer from the root."""
    details, left_out = report.get("overrides", {}), report.get("left_out", ())
    for pointer in dict.fromkeys([*report.get("overridden", ()), *left_out]):
        detail = details.get(pointer, {})
        if pointer in left_out:
            kind, reason = "left out", detail.get("reason") or "the value is not in the document"
        else:
            kind, reason = "overridden", detail.get("reason") or "the schema forbids what the model wrote"
        if written := detail.get("model_text"):
            reason = f"{reason.rstrip('.')} (the model wrote {json.dumps(written, ensure_ascii=False)})"
        yield Doubt(kind, f"{kind}: {reason}", pointer)
    for pointer in report.get("review", ()):
        if pointer not in report.get("overridden", ()):
            yield Doubt(
                "unsure", f"unsure: about {report['confidence'][pointer]:.0%} likely to be right", pointer
            )
