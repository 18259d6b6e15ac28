"""A caller's own pattern for the whitespace in JSON."""

import re

from socore._constraints.analysis.regex import portable
from socore._errors import ConstraintError

_PARAM = "structured_outputs.whitespace_pattern"
_BLANKS = {" ": " ", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
# In the portable dialect, whatever is not an operator matches one character.
_PIECE = re.compile(r"(\{[0-9,]+\}|[()|*+?])|\[(?:\\.|[^\]])+\]|\\x..|\\.|.", re.DOTALL)


def whitespace_only(pattern: str) -> str:
    """Return the pattern in portable form, with classes such as `\\s` cut down to what JSON allows."""
    try:
        translated = portable(pattern, search=False)
    except ConstraintError as error:
        raise ConstraintError(f"whitespace_pattern: {error.message}", param=_PARAM) from None
    if not translated.exact:
        raise ConstraintError("whitespace_pattern may not look around or refer back.", param=_PARAM)
    return _PIECE.sub(_narrowed, translated.pattern)


def _narrowed(piece: re.Match[str]) -> str:
    if piece[1]:
        return piece[1]
    blanks = "".join(spelt for blank, spelt in _BLANKS.items() if re.fullmatch(piece[0], blank))
    if not blanks:
        raise ConstraintError(
            f"whitespace_pattern may match only spaces, tabs and line ends, but it has {piece[0]!r}.",
            param=_PARAM,
        )
    return f"[{blanks}]"
