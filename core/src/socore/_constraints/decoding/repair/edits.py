"""The small changes that are worth trying on a JSON value."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from socore._constraints.decoding.checks.spans import Value, as_json, kind_of
from socore._constraints.decoding.repair.variants import near_values


class Edit(NamedTuple):
    """Puts `new` in the place of the bytes from `start` to `end`."""

    start: int
    end: int
    new: bytes

    def apply(self, text: bytes, start: int, end: int) -> bytes:
        """Return the stretch of `text` from `start` to `end`, which holds this edit, as it leaves it."""
        return text[start : self.start] + self.new + text[self.end : end]


def edited(text: bytes, edits: Iterable[Edit]) -> bytes:
    """Make the edits in turn."""
    for edit in edits:
        text = edit.apply(text, 0, len(text))
    return text


def edits_within(text: bytes, invalid: Value, whole: Value, constants: Sequence[Any]) -> Iterator[list[Edit]]:
    """Yield groups of edits that share their start: those in `invalid` first, and later ones first."""
    outside = [one for one in whole.backwards() if not invalid.start <= one.start < invalid.end]
    for values in (list(invalid.backwards()), outside):
        # Each value gets its few likeliest edits before any gets its many unlikely ones.
        for value in values:
            yield from _likely(text, value, constants)
        for value in values:
            if not value.members:
                yield from _replacements(value, near_values(value.parse(text), constants))


def closing(text: bytes, container: Value, count: int) -> Edit:
    """The edit that ends a container after `count` members."""
    return Edit(container.after(count), container.end, b"}" if text[container.start] == ord("{") else b"]")


def insertions(text: bytes, container: Value, count: int, opening: bytes) -> Iterator[Edit]:
    """Yield ways to begin a member after the first `count`, first in the layout that the model uses."""
    at = container.after(count)
    indent = text[container.start + 1 : container.members[0].start] if container.members else b""
    for separator in dict.fromkeys((b"," + (indent or b" "), b", ", b",") if count else (indent,)):
        yield Edit(at, at, separator + opening)


def _likely(text: bytes, value: Value, constants: Sequence[Any]) -> Iterator[list[Edit]]:
    kind, members = kind_of(text[value.start]), value.members
    if kind == "array":
        comma = next(insertions(text, value, len(members), b""))
        yield [comma._replace(new=comma.new + as_json(one)) for one in constants]
    if kind in ("array", "object"):
        for count in reversed(range(len(members))):
            if count + 1 == len(members):
                yield [closing(text, value, count)]
            else:  # the next member takes this one's place
                following = members[count + 1]
                yield [
                    Edit(
                        members[count].start, following.value.end, text[following.start : following.value.end]
                    )
                ]
    elif kind == "boolean":
        yield from _replacements(value, [[not value.parse(text)]])
    elif kind == "string" and value.parse(text) in constants:  # most likely one of an enum
        yield from _replacements(value, [[one for one in constants if isinstance(one, str)]])


def _replacements(value: Value, groups: Iterable[list[Any]]) -> Iterator[list[Edit]]:
    return ([Edit(value.start, value.end, as_json(one)) for one in group] for group in groups)
