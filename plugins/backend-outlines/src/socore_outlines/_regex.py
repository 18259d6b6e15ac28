"""Writes a constraint as one regex.

Schemas are spelt out by the core: the library's own converter pastes patterns in unescaped, and ignores
bounds on numbers.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from socore.backend import (
    Constraint,
    Grammar,
    JsonSchema,
    SpecialToken,
    StructuralTag,
    Unsupported,
    nodes,
    rules,
    subschemas,
)

_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_QUICK_STATES = 6_000
"""Recursion is cut shorter than the options allow, to keep an automaton to about this size."""


class _TooLargeError(ValueError):
    pass


def unsupported(constraint: Constraint, options: Mapping[str, Any]) -> Iterator[Unsupported]:
    yield from rules.unspellable(constraint)
    for node in nodes(constraint):
        match node:
            case JsonSchema(root):
                for pointer, schema in subschemas(root):
                    for keyword in _COUNTS:
                        if schema.get(keyword, 0) > options["max_count"]:
                            yield Unsupported(
                                keyword, f"{pointer}/{keyword}", "counting so far takes too many states"
                            )
            case Grammar(syntax=syntax):
                yield Unsupported(syntax, reason="outlines-core has regexes only")
            case SpecialToken():
                yield Unsupported("special_token")
            case StructuralTag():
                yield Unsupported("structural_tag")


def to_regex(constraint: Constraint, options: Mapping[str, Any]) -> str:
    expression = rules.spell(constraint, max_whitespace=options["max_whitespace"])
    problem = "nothing satisfies the constraint within max_recursion_depth"
    best, limit = None, options["max_states"]
    for depth in range(options["max_recursion_depth"] + 1):
        builder = _RegexBuilder(depth, limit if best is None else min(limit, _QUICK_STATES))
        try:
            best = builder.text(expression)
        except (_TooLargeError, RecursionError):
            problem = f"the automaton would have more than max_states, {limit}"
            break
        if not builder.was_cut:
            break
    if best is None:
        raise ValueError(problem)
    return best


def _character(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else rf"\x{{{code:x}}}"


class _RegexBuilder:
    """Writes rules out in place, which ends only because the depth of recursion is limited."""

    def __init__(self, depth: int, max_states: int) -> None:
        self.was_cut = False
        self._max_states = max_states
        self._depth = depth
        self._open: list[rules.Rule] = []
        self._states = 0

    def text(self, expression: rules.Expression) -> str | None:
        """Return the regex, or None if the expression matches nothing at this depth."""
        match expression:
            case str():
                self._grow(len(expression.encode()))
                return "".join(_character(ord(char)) for char in expression)
            case rules.Characters(ranges):
                self._grow(1 if ranges[-1][1] < 0x80 else 8)
                # NUL opens the regex (see `_opening`), and doubles the states at each place that takes it.
                ranges = tuple((max(low, 1), high) for low, high in ranges if high) or ranges
                return "[" + "".join(f"{_character(low)}-{_character(high)}" for low, high in ranges) + "]"
            case rules.Series(parts):
                texts = list(map(self.text, parts))
                return None if None in texts else "".join(filter(None, texts))
            case rules.Either(options):
                live = [text for text in map(self.text, options) if text is not None]
                return f"(?:{'|'.join(live)})" if live else None
            case rules.Times(part, least, most):
                before = self._states
                once = self.text(part)
                self._grow((self._states - before) * ((most or least or 1) - 1))
                if once is None:
                    return None if least else ""
                return f"(?:{once}){{{least},{most or ''}}}"
            case rules.Rule(body):
                if self._open.count(expression) > self._depth:
                    self.was_cut = True
                    return None
                self._open.append(expression)
                text = self.text(body)
                self._open.pop()
                return text
        raise TypeError(expression)

    def _grow(self, states: int) -> None:
        """Keep an estimate of the automaton's size: building it tries every token in every state."""
        self._states += states
        if self._states > self._max_states:
            raise _TooLargeError
