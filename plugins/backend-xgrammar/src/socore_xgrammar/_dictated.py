"""Tells whether the library may be asked for forced text.

It follows forced text to its end, with no limit and no way to stop it. After `root ::= "a" root`, or a
billion-fold repeat, that takes all of the server's memory.
"""

import math

from socore.backend import rules

_MAX_CHARACTERS = 100_000


def dictates_little(expression: rules.Expression) -> bool:
    """Whether forced text is known to be short, wherever a reply stands."""
    try:
        return _most(expression, {}) <= _MAX_CHARACTERS
    except RecursionError:
        return False


def _most(expression: rules.Expression, known: dict[rules.Rule, float]) -> float:
    """Return a bound on the characters in a row that leave no choice."""
    match expression:
        case str():
            return len(expression)
        case rules.Characters():
            return 1
        case rules.Series(parts):
            return sum(_most(part, known) for part in parts)
        case rules.Either(options):
            return max((_most(option, known) for option in options), default=0)
        case rules.Times(part, least):
            return min(_most(part, known) * max(least, 1), _MAX_CHARACTERS + 1)
        case rules.Rule(body):
            if expression not in known:
                known[expression] = 0  # only schemas recur, and the core leaves each a way out
                known[expression] = min(_most(body, known), _MAX_CHARACTERS + 1)
            return known[expression]
    return math.inf  # a leaf that only the library can read
