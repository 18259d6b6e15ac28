"""Checking a record against its document: values that it lacks, and documents of another kind."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from socore_extract.doubts import Doubt
from socore_extract.evidence import Copies, Evidence, has_figures
from socore_extract.schema import Json, types_of
from socore_extract.values import Value

_OTHER_KIND = "the kind of document that the schema describes"
_QUESTIONS = 3
_PLACEHOLDER = re.compile(
    r"(?i)n/a|none|unknown|not? .*(provided|specified|mentioned|available|given|stated)"
)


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
    written = copies.member(schema.root, 0) if schema.is_list else schema.root
    fields = _fields(record, copies, written)
    shares = {key: sum(map(evidence.has, values)) / len(values) for key, values in fields.items() if values}
    has_nothing = max(shares.values(), default=1 - len(absent) / len(copied)) < 0.5
    if has_nothing and invented and copies.words_too:
        return Verdict(f"is not {_OTHER_KIND}: it has none of the fields", keeps_record=False)
    if len(invented) > 1 or any(map(_is_placeholder, absent)) or (has_nothing and copies.words_too):
        suspects = [key for key in schema.resolve(written).get("required", ()) if shares.get(key) == 0]
        for key in sorted(suspects, key=lambda key: not has_figures(fields[key][0]))[:_QUESTIONS]:
            subschema = schema.resolve(copies.member(written, key))
            if "array" not in types_of(subschema) and await lacks(key, subschema):
                return Verdict(f"may not be {_OTHER_KIND}: it does not state {key}")
    return Verdict()


def _fields(whole: Value, copies: Copies, written: Any) -> dict[str, list[Value]]:
    """The copied values under each key, of the record or of all the records in a list."""
    fields: dict[str, list[Value]] = defaultdict(list)
    for record in whole.content if isinstance(whole.content, list) else [whole]:
        for key, member in record.content.items() if isinstance(record.content, dict) else ():
            fields[key] += copies.within(member, copies.member(written, key))
    return fields


def _is_placeholder(value: Value) -> bool:
    return value.content == 0 or bool(_PLACEHOLDER.fullmatch(str(value.content)))
