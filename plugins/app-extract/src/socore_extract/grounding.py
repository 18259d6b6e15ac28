"""Checking a record against its document: values that it lacks, and documents of another kind."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from socore_extract.doubts import Doubt
from socore_extract.evidence import Copies, Evidence, has_figures
from socore_extract.schema import Json
from socore_extract.values import Value

_OTHER_KIND = "the kind of document that the schema describes"
_QUESTIONS = 3


class Verdict(NamedTuple):
    error: str | None = None
    keeps_record: bool = True


async def check_against_text(
    record: Value, copies: Copies, evidence: Evidence, lacks: Callable[[str, Json], Awaitable[bool]]
) -> Verdict:
    """Mark the figures that the text does not have. `lacks` asks the model whether it is without a field.

    One absent value may be a misreading or a sum, so only several say anything about the document's kind.
    """
    schema = copies.schema
    copied = list(copies.within(record, schema.root))
    absent = [value for value in copied if not evidence.has(value)]
    invented = [value for value in absent if has_figures(value)]
    for value in invented:
        if not value.overridden:
            value.doubts.append(Doubt("not in the text", "not in the text: it may be misread or made up"))
    if len(absent) < 2 or 3 * len(absent) < len(copied):
        return Verdict()
    fields = dict(record.content) if isinstance(record.content, dict) else {}
    shares = {
        key: copies.share_found(each, copies.member(schema.root, key), evidence)
        for key, each in fields.items()
    }
    checked = [share for share in shares.values() if share is not None] or [1 - len(absent) / len(copied)]
    has_nothing = max(checked) < 0.5
    if has_nothing and invented and copies.words_too:
        return Verdict(f"is not {_OTHER_KIND}: it has none of the fields", keeps_record=False)
    if len(invented) > 1 or (has_nothing and copies.words_too):
        suspects = [key for key, share in shares.items() if share == 0 and not fields[key].members()]
        for key in sorted(suspects, key=lambda key: not has_figures(fields[key]))[:_QUESTIONS]:
            if await lacks(key, schema.resolve(copies.member(schema.root, key))):
                return Verdict(f"may not be {_OTHER_KIND}: it does not state {key}")
    return Verdict()
