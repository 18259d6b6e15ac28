"""The values of a record, and what a method says of them."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from attrs import field, frozen

Json: TypeAlias = dict[str, Any]
Location: TypeAlias = tuple[str | int, ...]


@frozen
class Answer:
    record: Any
    report: Json
    """As a reply's `structured_output`, with the method's own `confidence`, which is not calibrated."""
    usage: Json = field(factory=dict)


NO_ANSWER = Answer(None, {"confidence": {}, "overridden": []})
"""What a request that would be refused counts as, when a method is scored."""


def leaves(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Yield each scalar that is neither null nor empty."""
    if isinstance(value, dict | list):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, (*location, step))
    elif value is not None and value != "":
        yield location, value


def pointer(location: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in location)


def field_of(location: Location) -> str:
    """The pointer with `*` for each index, which names a field in all the items of its list."""
    return pointer("*" if isinstance(step, int) else step for step in location)
