"""The operators that GBNF and Lark share: groups, options and repeats."""

import re

from socore.backend.rules import Expression, either, series, times

from .source import Place

_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_CLOSING = {"(": ")", "[": "]"}
_MAX_COUNT_DIGITS = 9


class Body:
    """Builds one rule's expression from left to right. It does not recurse, so groups may nest deeply."""

    def __init__(self) -> None:
        self._open: list[tuple[str, Place]] = []
        self._groups: list[list[list[Expression]]] = [[[]]]
        """For each open group its options, and for each option its parts."""

    def add(self, part: Expression) -> None:
        self._groups[-1][-1].append(part)

    def apply(self, sign: str, place: Place) -> None:
        """Take a bracket, a `|` or a repeat."""
        if sign in _CLOSING:
            self._open.append((sign, place))
            self._groups.append([[]])
        elif sign in _CLOSING.values():
            if not self._open or _CLOSING[self._open.pop()[0]] != sign:
                raise place.error(f"an unmatched {sign!r}")
            group = self._close()
            self.add(group if sign == ")" else times(group, 0, 1))
        elif sign == "|":
            self._groups[-1].append([])
        elif parts := self._groups[-1][-1]:
            parts[-1] = times(parts[-1], *_counts(sign, place))
        else:
            raise place.error(f"nothing for {sign[:40]!r} to repeat")

    def finish(self) -> Expression:
        if self._open:
            sign, place = self._open[-1]
            raise place.error(f"an unclosed {sign!r}")
        return self._close()

    def _close(self) -> Expression:
        return either(*(series(*parts) for parts in self._groups.pop()))


def _counts(sign: str, place: Place) -> tuple[int, int | None]:
    """Read `*`, `+`, `?`, `{2}`, `{2,5}` with either count left out, `~2` or `~2..5`."""
    if sign in _COUNTS:
        return _COUNTS[sign]
    counts = re.split(r",|\.\.", re.sub(r"[\s{}~]", "", sign))
    if max(map(len, counts)) > _MAX_COUNT_DIGITS:
        raise place.error("a repeat count that is too large")
    least, most = int(counts[0] or 0), int(counts[-1]) if counts[-1] else None
    if most is not None and most < least:
        raise place.error(f"repeat counts that are out of order, {sign!r},")
    return least, most
