"""Match ECMA regular expressions, and translate them into a dialect that all backends read alike."""

from functools import lru_cache

import jsonschema_rs

from socore._constraints.analysis.regex import automaton
from socore._constraints.analysis.regex.assertions import Language, resolve
from socore._errors import ConstraintError
from socore._regex.parser import parse
from socore._regex.printer import anchored, to_pattern
from socore._regex.tree import NOTHING

ENGINE_LIMITS = jsonschema_rs.FancyRegexOptions(backtrack_limit=1_000_000, size_limit=64 << 20)
"""A text that takes more backtracking than this counts as not matching."""


def portable(pattern: str) -> tuple[str, bool]:
    """Translate an ECMA pattern for whole texts. False says that the result matches other texts too."""
    expr, exact, _ = language(pattern, search=False)
    if expr == NOTHING:
        raise ConstraintError("No text can match the regex.")
    return to_pattern(expr), exact


@lru_cache(maxsize=256)
def language(pattern: str, *, search: bool) -> Language:
    return resolve(parse(pattern), search=search)


@lru_cache(maxsize=1024)
def standard(pattern: str) -> str:
    """Rewrite a pattern so that jsonschema-rs, whose dialect is Rust's, reads its ECMA meaning."""
    return to_pattern(parse(pattern))


def matches(pattern: str, text: str, *, search: bool = False) -> bool:
    """Whether the pattern matches the whole text, or with `search` any part of it."""
    return _engine(pattern, search).is_valid(text)


@lru_cache(maxsize=4096)
def may_begin(pattern: str, text: str) -> bool:
    """Whether a text that the whole pattern matches may begin with `text`."""
    return automaton.may_begin(language(pattern, search=False).expr, text)


@lru_cache(maxsize=64)
def _engine(pattern: str, search: bool) -> jsonschema_rs.Validator:
    source = standard(pattern) if search else anchored(parse(pattern))
    try:
        return jsonschema_rs.Draft202012Validator({"pattern": source}, pattern_options=ENGINE_LIMITS)
    except jsonschema_rs.ValidationError:
        raise ConstraintError(
            "Replies could not be checked against the regex: it is too large, or too intricate in what it "
            "looks behind for."
        ) from None
