"""A simulated model that means one JSON value, and goes on towards it from whatever has been written."""

import json
import re

from tests.engine.simulated import SimulatedRunner

_SCALAR = re.compile(rb'"(?:[^"\\]|\\.)*"|true|false|null|[-+.eE\d]+(?=[^-+.eE\d])')
_BLANKS = re.compile(rb"\s*")
_OTHERWISE = (b'"x"', b"1", b"true", b"[]", b"{}")


class IntendingRunner(SimulatedRunner):
    def __init__(self, vocabulary, value, **settings):
        super().__init__(vocabulary, **settings)
        self.value = value

    def continuations(self, written):
        try:
            _follow(self.value, written, 0, b"")
        except _EndOfText as end:
            return end.continuations
        return [b""]


class _EndOfText(Exception):
    def __init__(self, *continuations):
        self.continuations = continuations


def _written(value):
    return json.dumps(value, ensure_ascii=False).encode()


def _follow(value, text, position, after):
    """Return where the value at `position` ends. `after` is what the model would write next."""
    start = _BLANKS.match(text, position).end()
    if start == len(text):
        gap = b" " * (text[-1:] in (b":", b","))
        raise _EndOfText(*(gap + each + after for each in (_written(value), *_OTHERWISE)))
    if text[start] == ord("{"):
        return _follow_object(dict(value) if isinstance(value, dict) else {}, text, start + 1)
    if text[start] == ord("["):
        return _follow_array(list(value) if isinstance(value, list) else [], text, start + 1)
    if scalar := _SCALAR.match(text, start):
        return scalar.end()
    begun = text[start:]
    own = [_written(value)[len(begun) :] + after] if _written(value).startswith(begun) else []
    raise _EndOfText(*own, b'"' * begun.startswith(b'"') + after)


def _follow_object(left, text, position):
    while True:
        position = _BLANKS.match(text, position).end()
        if position == len(text):
            lead = {b"{": b"", b",": b" "}.get(text.rstrip()[-1:], b", ")
            raise _EndOfText(*(lead + _written(key) + b":" for key in left), b"}")
        if text[position] == ord("}"):
            return position + 1
        if text[position] == ord(","):
            position += 1
        elif (key := _SCALAR.match(text, position)) and (colon := text.find(b":", key.end())) >= 0:
            value = left.pop(json.loads(key[0]), None)
            position = _follow(value, text, colon + 1, b', "' if left else b"}")
        else:
            keys, begun = [_written(key) + b":" for key in left], text[position:]
            raise _EndOfText(*(key[len(begun) :] for key in keys if key.startswith(begun)), b'":', b":")


def _follow_array(left, text, position):
    expects_item = True
    while True:
        start = _BLANKS.match(text, position).end()
        if text[start : start + 1] == b"]":
            return start + 1
        if start == len(text) and not (left and expects_item):
            raise _EndOfText(b"," if left else b"]", *(_OTHERWISE if expects_item else [b","]))
        if expects_item:
            position = _follow(left.pop(0) if left else None, text, position, b"," if left else b"]")
        else:
            position = start + 1
        expects_item = not expects_item
