"""Reads a value as a model writes it with no mask: JSON, or something near it."""

import json
import re
from typing import NamedTuple

_STRING_PIECE = re.compile(
    r"""(?P<pair>\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})
      | (?P<open>\\(?:u[dD][89abAB][0-9a-fA-F]{2}(?:\\(?:u[0-9a-fA-F]{0,3})?)?|u[0-9a-fA-F]{0,3})?\Z)
      | (?P<escape>\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})
      | (?P<needless>\\['`$_*])
      | (?P<line_end>\r?\n\s*)
      | .""",
    re.VERBOSE | re.DOTALL,
)
_AFTER_A_STRING = '}]"`'
_AFTER_A_FIRST_QUOTE = re.compile(r"""[ \t]*(?:[,}\]`\r\n#;]|//|/\*|[.)][\s,}\]])| +["']""")
_AFTER_AN_INNER_QUOTE = re.compile(r"""[ \t]*(?:[}\]\r\n]|,[ \t]*["'\r\n])""")
_UNDECIDED = re.compile(r"[ \t]*[,./)]?[ \t]*")
_BARE_IN_OBJECT = re.compile(r"(?:[^,}\]\r\n]|(?<=\d),(?=\d))*")
_BARE_IN_ARRAY = re.compile(r"[^,}\]\r\n]*")
_COMMENT = re.compile(r"\s+(?://|/\*|#|```).*")
WORDS = {"null": "null", "None": "null", "true": "true", "True": "true", "false": "false", "False": "false"}


class FreeValue(NamedTuple):
    text: str
    """The characters of a string, or a number or word as it was written."""
    quoted: bool
    finished: bool
    rest: str = ""
    """What the model wrote after it."""
    has_inner_quotes: bool = False


def read_string(body: str, quote: str, *, ended: bool) -> FreeValue | None:
    """Read what follows an opening `quote`. None means that the last characters need more text to be read.

    `ended` says that the model has ended its reply. A quotation mark or a line end closes the string only if
    JSON goes on after it.
    """
    characters: list[str] = []
    at_first_quote: FreeValue | None = None  # which closed the string after all, if no later one does
    for piece in _STRING_PIECE.finditer(body):
        rest = body[piece.end() :]
        so_far = FreeValue("".join(characters), True, True, rest, at_first_quote is not None)
        if piece[0] == quote:
            undecided = _UNDECIDED.fullmatch(rest)
            closing = _AFTER_AN_INNER_QUOTE if at_first_quote else _AFTER_A_FIRST_QUOTE
            if closing.match(rest) or (undecided and ended):
                return so_far
            if undecided:
                return None
            at_first_quote = at_first_quote or so_far
        if piece["line_end"] and (at_first_quote or (rest and rest[0] in _AFTER_A_STRING)):
            return at_first_quote or so_far
        if piece["open"] or (piece["line_end"] and not rest):
            return (at_first_quote or so_far) if ended else None
        if piece["pair"] or piece["escape"]:
            characters.append(json.loads(f'"{piece[0]}"'))
        else:
            characters.append(piece[0][1] if piece["needless"] else piece[0])
    if ended and at_first_quote:
        return at_first_quote
    return FreeValue("".join(characters), True, ended, "", at_first_quote is not None)


def read_bare(text: str, *, in_array: bool, ended: bool) -> FreeValue:
    """Read a number or a word. Outside an array, a comma between two digits is part of the number."""
    match = (_BARE_IN_ARRAY if in_array else _BARE_IN_OBJECT).match(text)
    value = _COMMENT.sub("", match[0] if match else "")
    rest = text[len(value) :]
    may_go_on = not rest or (rest == "," and not in_array and value[-1:].isdigit())
    return FreeValue(value.strip(), False, ended or value in WORDS or not may_go_on, rest)
