"""A caller's own pattern for the whitespace in JSON."""

from socore._constraints.analysis.regex import language, portable
from socore._errors import ConstraintError
from socore._regex.printer import to_pattern
from socore._regex.tree import Chars

_PARAM = "structured_outputs.whitespace_pattern"
_BLANKS = {" ": " ", "\t": r"\t", "\n": r"\n", "\r": r"\r"}


def whitespace_only(pattern: str) -> str:
    """Return the pattern in portable form, with classes such as `\\s` cut down to what JSON allows."""
    try:
        _, exact = portable(pattern)
    except ConstraintError as error:
        raise ConstraintError(f"whitespace_pattern: {error.message}", param=_PARAM) from None
    if not exact:
        raise ConstraintError("whitespace_pattern may not look around or refer back.", param=_PARAM)
    return to_pattern(language(pattern, search=False).expr, _blanks_among)


def _blanks_among(members: Chars) -> str:
    blanks = "".join(escaped for blank, escaped in _BLANKS.items() if ord(blank) in members)
    if not blanks:
        found = to_pattern(members)
        raise ConstraintError(
            f"whitespace_pattern may match only spaces, tabs and line ends, but it has {found!r}.",
            param=_PARAM,
        )
    return f"[{blanks}]"
