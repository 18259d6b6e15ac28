"""The forms of strings and numbers."""

import math
from fractions import Fraction
from typing import Any

from socore._constraints.analysis.regex import automaton
from socore._constraints.analysis.schema import formats
from socore._constraints.analysis.schema.forms import Form, with_patterns
from socore._constraints.analysis.schema.shapes import Numbers, Shape, Strings
from socore._regex.tree import ANYTHING, NOTHING, both, length_range


def counts(shape: Shape, noun: str, least: float = 0, most: float = math.inf) -> dict[str, Any]:
    """Return the shape's `min` and `max` keywords, but for those that `least` and `most` already imply."""
    keywords: dict[str, Any] = {"min" + noun: shape.least} if shape.least > least else {}
    return keywords | ({"max" + noun: shape.most} if shape.most < most else {})


def string_forms(shape: Strings) -> list[Form]:
    asked = [formats.FORMATS[name] for name in shape.formats]
    patterns = [
        *shape.patterns,
        *(formats.tree(p) for each in asked for p in each.written or (each.outline,)),
    ]
    # Beside the other patterns, a complement is often far simpler than it is alone.
    has_complement = any(not automaton.is_plain(pattern) for pattern in shape.patterns)
    if has_complement and (whole := automaton.plain(both(*patterns))) is not None:
        patterns = [whole]
    plain = [automaton.plain(pattern) for pattern in patterns]
    if NOTHING in plain:
        return []
    kept = [pattern for pattern in plain if pattern is not None and pattern != ANYTHING]
    lengths = counts(shape, "Length", *length_range(both(*kept)))
    form = Form({"type": "string", **lengths}, shape.loosened(*shape.cuts) if None in plain else shape)
    return [with_patterns(form, kept)]


def number_form(shape: Numbers) -> Form:
    whole = shape.step is not None and shape.step.denominator == 1
    keywords: dict[str, Any] = {"type": "integer" if whole else "number"}
    if shape.step and shape.step != 1:
        keywords["multipleOf"] = _number(shape.step)
    ends = zip((shape.low, shape.high), shape.multiples(), ("Minimum", "Maximum"), strict=True)
    for bound, multiplier, name in ends:
        if abs(bound.value) == math.inf:
            continue
        if whole:
            keywords[name.lower()] = int(multiplier) * int(shape.step or 1)
        else:
            keywords[f"exclusive{name}" if bound.exclusive else name.lower()] = bound.value
    return Form(keywords, shape)


def _number(value: Fraction) -> float:
    return int(value) if value.denominator == 1 else float(value)
