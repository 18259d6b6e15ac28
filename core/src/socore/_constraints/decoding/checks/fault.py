"""What is wrong with a text, and what to do about it."""

from collections.abc import Callable

from attrs import define, field, frozen

_GENTLE_FAULTS = 3
_MAX_MESSAGE = 300


@frozen
class Fault:
    """A rule that the text breaks. `at` adds where it does, and how to write something else there."""

    keyword: str
    pointer: str
    """The keyword's place in the caller's schema."""
    message: str
    start: int = 0
    """The byte to roll back to."""
    excluded: tuple[bytes, ...] = ()
    """What must never again be written at `start`."""
    replacements: tuple[bytes, ...] = ()
    """If any, the text at `start` must begin with one of them. With none of these and nothing excluded,
    the fault says only that the text may not end here."""

    def at(
        self, start: int, excluded: tuple[bytes, ...] = (), replacements: tuple[bytes, ...] = ()
    ) -> "Fault":
        return Fault(self.keyword, self.pointer, self.message[:_MAX_MESSAGE], start, excluded, replacements)


@define
class History:
    """The repairs of one reply. It outlives rollbacks, so a repeated fault gets a stricter repair."""

    writable: Callable[[bytes], bool]
    """Whether the grammar lets a reply begin with these bytes."""
    _faults: list[int] = field(factory=list)
    _replacements: set[bytes] = field(factory=set)

    def count_fault(self, start: int) -> int:
        """Note a fault in the value at `start`, and count the earlier ones there."""
        self._faults.append(start)
        return self._faults.count(start) - 1

    def gentle(self, earlier: int) -> bool:
        """Whether there are repairs to spare for letting the model find its own way."""
        return not earlier and len(self._faults) <= _GENTLE_FAULTS

    def untried(self, text: bytes) -> bool:
        return text not in self._replacements and self.writable(text)

    def note_replacement(self, text: bytes) -> None:
        self._replacements.add(text)


class FailedCheck(Exception):
    """Ends one reading of the text. `diagnose` is costly, so it is called only once no reading is left."""

    def __init__(self, diagnose: Callable[[bytes, History], Fault], held: int | None = None) -> None:
        self.diagnose = diagnose
        self.held = held
        """The first byte that a repair may take back. None for a failure that a sound grammar cannot have
        written, and that therefore most likely shows a wrong reading."""


def bad_byte(position: int, alike: bytes, cause: Fault, *, expected: bool = False) -> FailedCheck:
    """Exclude the byte at `position`, and the bytes that would be just as wrong."""

    def diagnose(text: bytes, _: History) -> Fault:
        wrong = {*alike, *text[position : position + 1]} if position < len(text) else ()
        return cause.at(position, excluded=tuple(bytes([byte]) for byte in sorted(wrong)))

    return FailedCheck(diagnose, position if expected else None)
