"""Leaves values out of a finished JSON document, or makes them null, where the caller's schema allows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.checks.original import Original
from socore._constraints.decoding.checks.spans import Value, outline
from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.repair.edits import Edit
from socore._constraints.decoding.scanner import leaves
from socore._plugins.pointer import as_pointer

T = TypeVar("T")

_NULL = b"null"


def may_be_absent(path: Path, root: Expectation) -> bool:
    """Go by the value's own place. Whether its container can spare it is known only at the end."""
    return bool(path) and (isinstance(path[-1], int) or not root.at(path[:-1]).required(path[-1]))


class Omissions:
    """The edits that omit all they can of `paths` from the document at `start`, and keep `floor` bytes.

    A document that was cut short has no `original` to satisfy, and its values are made null.
    """

    def __init__(
        self, text: bytes, start: int, paths: Collection[Path], original: Original | None, floor: int
    ) -> None:
        self.edits: list[Edit] = []
        """To be made in turn."""
        self.removed: set[Path] = set()
        self.nulled: set[Path] = set()
        if not paths:
            return
        if original is None:
            gone = [
                one
                for one in leaves(text, start)
                if one.start >= floor and tuple(one.location.path()) in paths
            ]
            self.edits = [Edit(one.start, one.end, _NULL) for one in reversed(gone)]
            self.nulled = {tuple(one.location.path()) for one in gone}
            return
        whole = outline(text, start, len(text))
        # Last first, so that taking an item out renumbers none that is still to come.
        for path in sorted(paths, key=lambda path: -whole.at(path).start):
            root = outline(text, start, len(text))
            for edit in _ways(root, path):
                if edit.start >= floor and original.accepts_text("", edit.apply(text, start, root.end)):
                    text = edit.apply(text, 0, len(text))
                    self.edits.append(edit)
                    (self.nulled if edit.new else self.removed).add(path)
                    break

    def covers(self, path: Path) -> bool:
        """Whether the value at `path` is gone, alone or with its container."""
        return any(path[: len(gone)] == gone for gone in self.removed | self.nulled)

    def remaining(self, by_path: Mapping[Path, T]) -> dict[str, T]:
        """Keep the entries of the values that are still there, by their pointers after the edits."""
        return {
            as_pointer(self._moved(path)): each for path, each in by_path.items() if not self.covers(path)
        }

    def moved_all(self, paths: Iterable[Path]) -> tuple[str, ...]:
        """The pointers after the edits. An item that was taken out gives that of its array."""
        return tuple(dict.fromkeys(as_pointer(self._moved(path)) for path in paths))

    def _moved(self, path: Path) -> Path:
        steps: list[str | int] = []
        for depth, step in enumerate(path):
            if isinstance(step, int):
                if path[: depth + 1] in self.removed:
                    break
                step -= sum((*path[:depth], earlier) in self.removed for earlier in range(step))
            steps.append(step)
        return tuple(steps)


def _ways(root: Value, path: Path) -> Iterator[Edit]:
    if not path:
        yield Edit(root.start, root.end, _NULL)
        return
    parent = root.at(path[:-1])
    members = parent.members
    for index, member in enumerate(members):
        if member.key != path[-1]:
            continue
        if index:
            removal = Edit(members[index - 1].value.end, member.value.end, b"")
        elif len(members) > 1:
            removal = Edit(member.start, members[1].start, b"")
        else:
            removal = Edit(parent.start + 1, parent.end - 1, b"")
        null = Edit(member.value.start, member.value.end, _NULL)
        # Taking an item out moves the later ones, and their places may mean something.
        yield from (null, removal) if isinstance(member.key, int) else (removal, null)
