"""What is wrong with a text, and what to do about it."""

from collections.abc import Callable

from attrs import define, field, frozen

_GENTLE_FAULTS = 3
_MAX_MESSAGE = 300


@frozen
class Fault:
    """A part of the text that breaks the constraint, and how to write something else there."""

    start: int
    """The byte to roll back to."""
    excluded: tuple[bytes, ...]
    """What must never again be written at `start`."""
    keyword: str
    pointer: str
    """The keyword's place in the caller's schema."""
    message: str
    wanted: tuple[bytes, ...] = ()
    """If any, the text at `start` must begin with one of them. With none of these and nothing excluded,
    the fault says only that the text may not end here."""


@frozen
class Cause:
    """The rule that a text breaks."""

    keyword: str
    pointer: str
    message: str

    def fault(self, start: int, *, excluded: tuple[bytes, ...] = (), wanted: tuple[bytes, ...] = ()) -> Fault:
        return Fault(start, excluded, self.keyword, self.pointer, self.message[:_MAX_MESSAGE], wanted)


@define
class History:
    """The repairs of one reply. It outlives rollbacks, so that a fault that comes back gets a firmer cure."""

    writable: Callable[[bytes], bool]
    """Whether the grammar lets a reply begin with these bytes."""
    _blamed: list[int] = field(factory=list)
    _wanted: set[bytes] = field(factory=set)

    def blame(self, start: int) -> int:
        """Note a fault in the value at `start`, and count the earlier ones there."""
        self._blamed.append(start)
        return self._blamed.count(start) - 1

    def gentle(self, earlier: int) -> bool:
        """Whether there are repairs to spare for letting the model find its own way."""
        return not earlier and len(self._blamed) <= _GENTLE_FAULTS

    def untried(self, text: bytes) -> bool:
        return text not in self._wanted and self.writable(text)

    def want(self, text: bytes) -> None:
        self._wanted.add(text)


class Flaw(Exception):
    """Ends one reading of the text. Blame is dear, so it is worked out only once no reading is left."""

    def __init__(self, blame: Callable[[bytes, History], Fault], held: int | None = None) -> None:
        self.blame = blame
        self.held = held
        """The first byte that a repair may take back. None for a flaw that a sound grammar cannot have
        written, and that therefore most likely shows a wrong reading."""


def bad_byte(position: int, alike: bytes, cause: Cause, *, expected: bool = False) -> Flaw:
    """Blame the byte at `position`, and with it the bytes that would be just as wrong."""

    def blame(text: bytes, _: History) -> Fault:
        wrong = {*alike, *text[position : position + 1]} if position < len(text) else ()
        return cause.fault(position, excluded=tuple(bytes([byte]) for byte in sorted(wrong)))

    return Flaw(blame, position if expected else None)
