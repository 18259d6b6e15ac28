"""The part of `structured_output` that speaks of values, by JSON pointer."""

from collections.abc import Mapping, Sequence

from socore._api.wire import Json
from socore._engine.messages import Document, Finished, Job


def describe_documents(
    finished: Mapping[int, Finished], call_starts: Mapping[int, Sequence[int]], job: Job
) -> Json:
    """`overridden` covers all choices and calls, and the rest the first. `documents` tells several apart."""

    def describe(document: Document) -> Json:
        entries: Json = {"overridden": list(document.overridden)}
        if job.confidence:
            entries["confidence"] = dict(document.confidence)
        if document.options:
            entries["options"] = dict(document.options)
        if job.source:
            entries |= {"sources": dict(document.sources), "left_out": list(document.left_out)}
        return entries

    def name(choice: int, document: Document) -> Json:
        distances = [abs(start - document.start) for start in call_starts.get(choice, ())]
        return {"choice": choice} | ({"tool_call": distances.index(min(distances))} if distances else {})

    found = [(choice, document) for choice in sorted(finished) for document in finished[choice].documents]
    report = describe(found[0][1] if found else Document(0, ()))
    report["overridden"] = list(dict.fromkeys(pointer for _, one in found for pointer in one.overridden))
    if len(finished) > 1 or len(found) > 1 or any(len(starts) > 1 for starts in call_starts.values()):
        report["documents"] = [name(*each) | describe(each[1]) for each in found]
    return report
