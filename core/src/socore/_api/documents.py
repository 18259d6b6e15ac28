"""The part of `structured_output` that speaks of values, by JSON pointer."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from socore._api.wire import Json
from socore._engine.messages import DocumentReport, Finished, Job


class Origin(NamedTuple):
    """Where a JSON value of a reply belongs among the arguments of its tool calls."""

    start: int
    """In the bytes of the reply."""
    call: int
    pointer: str = ""


def describe_documents(
    finished: Mapping[int, Finished], origins: Callable[[int], Sequence[Origin]], job: Job
) -> Json:
    """Overrides cover all choices and calls, and the rest the first. `documents` tells several apart."""
    entries: list[Json] = []
    for choice in sorted(finished):
        by_call: dict[int, Json] = {}
        for document in finished[choice].documents:
            origin = min(origins(choice), key=lambda one: abs(one.start - document.start), default=None)
            entry = (
                {"choice": choice} | ({"tool_call": origin.call} if origin else {}) | _describe(document, job)
            )
            if origin and origin.pointer:
                entry["overridden"] = [origin.pointer + pointer for pointer in document.overridden]
                entry["overrides"] = {
                    origin.pointer + pointer: each for pointer, each in document.overrides.items()
                }
            if origin and origin.call in by_call:
                by_call[origin.call]["overridden"] += entry["overridden"]
                by_call[origin.call]["overrides"] |= entry["overrides"]
                continue
            entries.append(entry)
            by_call |= {origin.call: entry} if origin else {}
    first = entries[0] if entries else _describe(DocumentReport(0, ()), job)
    report = {key: value for key, value in first.items() if key not in ("choice", "tool_call")}
    report["overridden"] = list(
        dict.fromkeys(pointer for entry in entries for pointer in entry["overridden"])
    )
    report["overrides"] = {
        key: each for entry in reversed(entries) for key, each in entry["overrides"].items()
    }
    if len(finished) > 1 or len(entries) > 1 or any(entry.get("tool_call") for entry in entries):
        report["documents"] = entries
    return report


def _describe(document: DocumentReport, job: Job) -> Json:
    entries: Json = {"overridden": list(document.overridden), "overrides": dict(document.overrides)}
    if job.confidence:
        entries["confidence"] = dict(document.confidence)
    if document.options:
        entries["options"] = dict(document.options)
    if job.source:
        entries["sources"] = dict(document.sources)
    if job.source or document.left_out:
        entries["left_out"] = list(document.left_out)
    return entries
