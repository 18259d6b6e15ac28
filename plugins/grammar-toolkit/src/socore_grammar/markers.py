"""Keeps a marker from beginning in a `FreeText` and ending in the node after it."""

from socore.backend import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    JsonSchema,
    Literal,
    Repeat,
    SpecialToken,
)

_Leads = frozenset[str]
"""What follows a place begins with one of these, unless no text follows. "" stands for any text."""

_ANY: _Leads = frozenset({""})
_JSON: _Leads = frozenset('{["-0123456789tfn')


def forbidden_endings(constraint: Constraint) -> dict[FreeText, set[str]]:
    """For each free text in the tree, the beginnings of its markers that the next node could complete.

    A text that holds no marker and has none of these endings is right whatever follows it.
    """
    endings: dict[FreeText, set[str]] = {}

    def leads(node: Constraint, after: _Leads) -> _Leads:
        match node:
            case Literal(text):
                return frozenset({text}) if text else after
            case SpecialToken():
                return frozenset()
            case JsonSchema():
                return _JSON
            case Concat(parts):
                for part in reversed(parts):
                    after = leads(part, after)
                return after
            case Choice(options):
                return frozenset().union(*(leads(option, after) for option in options))
            case Repeat(part, least):
                first = leads(part, after)
                leads(part, first)
                return first if least else first | after
            case FreeText(markers):
                endings.setdefault(node, set()).update(
                    marker[:cut]
                    for marker in markers
                    for cut in range(1, len(marker))
                    if any(lead.startswith(marker[cut:]) or marker.startswith(lead, cut) for lead in after)
                )
        return _ANY

    leads(constraint, frozenset())
    return endings
