"""Keeps a JSON value as the model meant it, when the grammar refuses one of its tokens.

The model finishes the value in the lookahead, and `coercion.rules` says what becomes of it.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.json_place import JsonPlace
from socore._constraints.decoding.scanner import BLANKS, State, values
from socore._engine.messages import Token
from socore._engine.reply.actions import EXACT, Actions, Resample
from socore._engine.reply.coercion.free_value import FreeValue
from socore._engine.reply.coercion.reader import MAX_VALUE, Meant, convertible_from
from socore._engine.reply.coercion.rules import coerce, is_cut_text, score_options
from socore._engine.reply.finalize.omission import may_be_absent
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.policies.value_ends import CLOSES, END, bytes_or_end, end_value, is_ending
from socore._engine.reply.token_sets import everything, instead_of_a_key
from socore._engine.reply.view import ReplyView

_MAX_READS = 3
"""How often the model may read ahead from one place, to which a rewrite may lead it back."""
_AFTER_A_VALUE = b',"/#;.)' + CLOSES  # a separator, a comment or a stray stop
_KEYWORDS = (b"type", b"enum", b"const", b"anyOf", b"description", b"title", b"format", b"$ref")
_SCHEMA_ECHO = re.compile(rb'{\s*"(?:%s)"' % b"|".join(map(re.escape, _KEYWORDS)))
_SHORT_ARRAY = 24
_LAST_NUMBER = re.compile(rb"-?[0-9][-+.0-9eE]*\Z")


class _OnlyLayout(NamedTuple):
    """A lookahead after `length` bytes found that only layout was refused."""

    length: int


class Scalars(Policy):
    def __init__(self, reply: ReplyView) -> None:
        super().__init__(reply)
        # By the text's length. It is no note, since it must outlive the rollbacks that it counts.
        self._reads: Counter[int] = Counter()

    def probe_mask(self, ahead: bytes) -> Mask | None:
        """A narrow mask saves most of the head's arithmetic."""
        if (place := self.reply.guide.json_place(ahead)) is None:
            return None
        if place.cursor.state in (State.KEY, State.FIRST_KEY):
            return instead_of_a_key(self.reply.vocabulary)
        return (
            None if place.cursor.state in (State.COLON, State.IN_KEY) else everything(self.reply.vocabulary)
        )

    def limit_forced(self, tokens: Iterator[int]) -> Iterator[int]:
        """Stop short of any token that could hide the model's own value."""
        guide, ahead, before = self.reply.guide, b"", None
        for token in tokens:
            if not guide.repairing:
                before = before or guide.json_place()
                ahead += self.reply.vocabulary.tokens[token]
                after = guide.json_place(ahead)
                begins_value = after and after.value_start is not None and is_observed(self.reply, after)
                if begins_value or (before and is_observed(self.reply, before)):
                    return
                before = after
            yield token

    def awaits_next_token(self) -> bool:
        """A number that the grammar ends takes one more step, to see whether the model ends it too."""
        place = self.reply.guide.json_place()
        return place is not None and is_observed(self.reply, place)

    def hold(self) -> int | None:
        if (place := self.reply.guide.json_place()) is None:
            return None
        if place.value_start is None:
            return self._resumable(place) if place.container else None
        start = convertible_from(place, self.reply.guide.text)
        may_go = start == place.value_start and may_be_absent(place.path, place.rules.expectation)
        return place.location.previous_end if may_go else start

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        reply, token = self.reply, sampled.token
        if not sampled.refused or (place := reply.guide.json_place()) is None:
            return
        data = bytes_or_end(reply, token.id)
        first = data.lstrip(BLANKS)[:1]
        trailing_comma = (
            place.value_start is None and first and first in CLOSES and place.location.key is None
        )
        if reply.last_note(_OnlyLayout) == (len(reply.guide.text),):
            return
        if not place.at_value:
            yield from self._resume_last_value(place, token, data)
        elif trailing_comma:
            return
        elif is_observed(reply, place):
            yield from self._read_ahead(Meant.at(reply, place), token)
        elif place.cursor.state != State.IN_VALUE or any(byte in data for byte in b'"\n' + END):
            end_value(reply, place)

    def _read_ahead(self, meant: Meant, first: Token) -> Actions[None]:
        reply, token, length = self.reply, first, len(self.reply.guide.text)
        self._reads[length] += 1
        if self._reads[length] > _MAX_READS:
            if meant.place.at_value:
                yield Resample(meant.override("The model kept writing what the schema does not allow."))
            return
        while True:
            is_read, value = meant.read(token), meant.value
            if meant.body[:1] in (b"{", b"[") and not meant.mid_string:
                yield from self._open_container(meant)
                return
            if value.finished or (is_read and is_cut_text(meant)):
                break
            plain = is_read and value.quoted and not value.has_inner_quotes
            # Escaping a line break would lead a model that copies a text to copy all the rest of it.
            if not (meant.body or meant.mid_string) or (plain and b"\n" in meant.body):
                reply.note(_OnlyLayout(length))
                yield Resample(EXACT)
                return
            begun = json.dumps(value.text, ensure_ascii=False)[meant.mid_string : -1]
            as_begun = meant.text_with(begun) if plain else None
            if as_begun and as_begun[0] != reply.text:  # Only its layout or an escape was refused.
                yield from meant.write([(begun, EXACT)])
                return
            if (following := (yield from meant.peek())) is None:
                break
            token = following
        if override := (yield from coerce(meant)):
            place = reply.guide.json_place()
            if place and (place.cursor.state != State.IN_VALUE or meant.is_all_written):
                end_value(reply, place)
            yield Resample(override)
        elif len(reply.guide.text) == length:
            reply.note(_OnlyLayout(length))

    def _open_container(self, meant: Meant) -> Actions[None]:
        """The model begins an object or an array. If none may stand here, it will write a scalar instead."""
        reply, bracket = self.reply, meant.body[:1].decode()
        if (yield from meant.write([(bracket, EXACT)])):
            return
        while _is_worth_reading(meant) and (token := (yield from meant.peek())):
            meant.read(token)
        if _SCHEMA_ECHO.match(meant.body):  # which says nothing of the value
            reply.note(_OnlyLayout(len(reply.guide.text)))
            yield Resample(EXACT)
            return
        rule = meant.expectation.broken_rule([] if bracket == "[" else {})
        own = (_whole(meant.body) or meant.body + b"...").decode(errors="ignore")
        meant.value = FreeValue(own, quoted=False, finished=True)
        override = meant.override(f"It does not satisfy {rule.words}.")
        if not (len(meant.expectation.listed) > 1 and (yield from score_options(meant, override))):
            yield Resample(override._replace(may_be_same=True))

    def _resume_last_value(self, place: JsonPlace, token: Token, data: bytes) -> Actions[None]:
        """The model goes on with a value that seemed finished, as in `1,234` or `"The "Blue" Room"`."""
        reply, text, end = self.reply, self.reply.text, place.location.previous_end
        first = data.lstrip(BLANKS)[:1]
        after_comma = data[:1].isdigit() and text[end:] == b"," and text[end - 1 : end].isdigit()
        unseparated = place.cursor.state == State.COMMA and first and first not in _AFTER_A_VALUE
        may_go_on = (after_comma or unseparated) and text[end - 1] in b'"0123456789'
        if not may_go_on or b"\n" in text[end:] + data:
            return
        *_, last = values(text, place.document_start)
        path, start = tuple(last.location.path()), self._resumable(place)
        is_decided = reply.job.decide and place.rules.expectation.at(path).listed
        if start == end or is_decided or reply.is_overridden(place.document_start, path):
            return
        within = JsonPlace(place.cursor, last.start, place.rules)
        yield from self._read_ahead(Meant(reply, within, path, start, mid_string=start > last.start), token)

    def _resumable(self, place: JsonPlace) -> int:
        """The first byte that changes if the last value turns out to go on."""
        text, end = self.reply.guide.text, place.location.previous_end
        if number := _LAST_NUMBER.search(text, max(end - MAX_VALUE, 0), end):
            return number.start()
        return end - (place.cursor.state == State.COMMA and text[end - 1 : end] == b'"')


def is_observed(reply: ReplyView, place: JsonPlace) -> bool:
    """Whether the model's own choice of the next token says something about a value."""
    if not place.at_value:
        return bool(place.container and not place.container.is_object)
    overridden = reply.is_overridden(place.document_start, place.path)
    return not (is_ending(reply, place) or overridden or place.expectation.is_constant)


def _is_worth_reading(meant: Meant) -> bool:
    """Each token costs a forward pass. An object's first word shows an echo, and a short array its items."""
    if _SCHEMA_ECHO.match(meant.body) or _whole(meant.body):
        return False
    if len(meant.expectation.listed) > 1:  # The options are scored in the light of it.
        return True
    if meant.body.startswith(b"["):
        return len(meant.body) < _SHORT_ARRAY
    key = meant.body.lstrip(b"{" + BLANKS)
    return any((b'"%s"' % keyword).startswith(key) for keyword in _KEYWORDS)


def _whole(text: bytes) -> bytes | None:
    """The JSON value that `text` begins with, if it is finished."""
    return next((text[: value.end] for value in values(text, 0) if value.start == 0), None)
