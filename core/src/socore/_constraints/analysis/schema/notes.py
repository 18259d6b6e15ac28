"""Report how each of the caller's keywords is enforced."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

from attrs import frozen

from socore._constraints.analysis.schema.dialects import NEEDS
from socore._constraints.analysis.schema.node import Clause, Node

Tier: TypeAlias = Literal["enforced", "rewritten", "checked", "refused"]

_CASES = "spelt out as alternatives"
_REWRITES = {
    "allOf": "merged into one schema",
    "oneOf": "made into alternatives that do not overlap",
    "not": "replaced by its opposite",
    **dict.fromkeys(("format", "contentEncoding"), "made into a pattern"),
    "propertyNames": "made into patterns and lists of keys",
    "unevaluatedProperties": "applied to the keys that no subschema names",
    "unevaluatedItems": "applied to the items that no subschema reaches",
    **dict.fromkeys(("if", "then", "else", "dependentRequired", "dependentSchemas", "uniqueItems"), _CASES),
    **dict.fromkeys(("contains", "minContains", "maxContains"), _CASES),
}


@frozen
class Note:
    keyword: str
    pointer: str
    """The keyword's place in the caller's schema."""
    tier: Tier
    reason: str = ""


def notes(nodes: Iterable[Node], tiers: Mapping[Tier, Mapping[Clause, str]]) -> tuple[Note, ...]:
    """Return a note for each keyword. Where `tiers` has one twice, the later tier counts."""
    fates: dict[tuple[str, str], tuple[Tier, str]] = {}
    for node in nodes:
        for keyword, value in node.keywords.items():
            if value != [] or keyword != "type":
                fates[node.place(keyword)] = (
                    ("rewritten", _REWRITES[keyword]) if keyword in _REWRITES else ("enforced", "")
                )
    for tier, origins in tiers.items():
        for (node, keyword, _), reason in origins.items():
            followers = [each for each in node.keywords if NEEDS.get(each) == keyword]
            fates |= {node.place(each): (tier, reason) for each in (keyword, *followers)}
    return tuple(Note(*place, *fate) for place, fate in fates.items())
