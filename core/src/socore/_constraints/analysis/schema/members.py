"""Which of the caller's subschemas describe the members of an object or an array."""

from collections.abc import Mapping

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.node import Node

MEMBER_KEYWORDS = ("properties", "patternProperties", "additionalProperties", "prefixItems", "items")


class Members:
    """Numbers stand for the subschemas, so that a graph of these pickles at any depth."""

    def __init__(self, node: Node, numbers: Mapping[Node, int]) -> None:
        """A subschema that `numbers` lacks still claims its members, but `below` leaves it out."""
        named, patterns, self._other, self._prefix, self._items = (
            [numbers.get(child) for child in node.under(keyword)] for keyword in MEMBER_KEYWORDS
        )
        self._named = dict(zip(node.keywords.get("properties", ()), named, strict=True))
        self._patterns = dict(zip(node.keywords.get("patternProperties", ()), patterns, strict=True))

    def below(self, step: str | int) -> list[int]:
        """Return the subschemas for the value under a key or an index."""
        if isinstance(step, int):
            found = self._prefix[step : step + 1] or self._items
        else:
            found = [n for pattern, n in self._patterns.items() if regex.matches(pattern, step, search=True)]
            found = [*found, self._named[step]] if step in self._named else found or self._other
        return [number for number in found if number is not None]
