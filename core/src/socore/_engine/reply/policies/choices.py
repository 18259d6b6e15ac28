"""Keeps the model's meaning in a choice among texts: a whole answer, or a bare argument of a tool call."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from socore._constraints.decoding.bitmask import Mask, pack
from socore._engine.messages import Token
from socore._engine.reply.actions import EXACT, Actions, Change, Finish, Peek, Resample
from socore._engine.reply.choosing import choose, word_ending
from socore._engine.reply.coercion.forms import denies, folded, options_spelt
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.token_sets import everything
from socore._plugins.constraint import choice_options

_MARKUP = " \t\r\n*`\"'"
_WORD_END = re.compile(r"(?<=\S)(?=[\s*`\"'<;:!?)\]}]|[.,](?!\d)|\Z)")
_LEAST_READ = 12
"""So many bytes show whether the model negates an option."""


class _Chosen(NamedTuple):
    start: int


class Choices(Policy):
    def probe_mask(self, ahead: bytes) -> Mask | None:
        return everything(self.reply.vocabulary) if self.reply.guide.choice_place(ahead) else None

    def limit_forced(self, tokens: Iterator[int]) -> Iterator[int]:
        """The beginning of an option does not show that the model means all of it."""
        ahead = b""
        for token in tokens:
            place = self.reply.guide.choice_place(ahead)
            if place and self.reply.last_note(_Chosen) != (place.start,):
                return
            ahead += self.reply.vocabulary.tokens[token]
            yield token

    def awaits_next_token(self) -> bool:
        return self.reply.guide.text[-1:].isdigit() and self.reply.guide.choice_place() is not None

    def hold(self) -> int | None:
        place = self.reply.guide.choice_place()
        return place and place.start

    def narrow(self, mask: Mask) -> Mask | None:
        """Keep an option that has been chosen from growing into a longer one."""
        reply, place = self.reply, self.reply.guide.choice_place() if self.reply.last_note(_Chosen) else None
        if place is None or reply.last_note(_Chosen) != (place.start,):
            return None
        chosen = reply.text[place.start :]
        following = {each[len(chosen) :][:1] for each in place.options if each.startswith(chosen)} - {b""}
        longer = (token for byte in following for token in reply.vocabulary.starting_with(byte))
        ending = mask & ~pack(longer, len(mask))
        return ending if ending.any() else None

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        reply = self.reply
        place = reply.guide.choice_place() if sampled.refused else None
        if place is None or reply.last_note(_Chosen) == (place.start,):
            return
        head = reply.text[: place.start]
        texts = {each.decode(): head + each for each in place.options if reply.can_write(head + each)}
        if not texts:  # as when no option fits within `max_tokens`
            yield Resample(EXACT if reply.is_overridden(place.start, ()) else _none_of_them(place.start, ""))
            return
        said, finished = yield from self._read_ahead(reply.text[place.start :], sampled.token, list(texts))
        beginnings = [
            said[: end.start()] for end in _WORD_END.finditer(said) if finished or end.start() < len(said)
        ]
        change: Change = EXACT
        if spelt := [option for words in beginnings for option in options_spelt(words, texts)]:
            best = spelt[-1]
        else:
            left = {name: texts[name] for name in texts if not any(denies(each, name) for each in beginnings)}
            best = yield from choose(reply, place.start, left or texts, word_ending)
            change = _none_of_them(place.start, said + "..." * (not finished))
        if (yield reply.rewrite(texts[best], change)):
            reply.note(_Chosen(place.start), len(texts[best]))
            if choice_options(reply.prepared.constraint):
                yield Finish(EXACT)

    def _read_ahead(self, written: bytes, token: Token, options: Sequence[str]) -> Actions[tuple[str, bool]]:
        """Let the model go on while it may be spelling an option. Return its words, and if they ended."""
        vocabulary, spellings = self.reply.vocabulary, [folded(option) for option in options]
        while token.id not in vocabulary.special_ids:
            written += vocabulary.tokens[token.id]
            said, line_end, _ = written.decode(errors="ignore").lstrip(_MARKUP).partition("\n")
            is_open = any(each.startswith(folded(said)) for each in spellings) or said.endswith((".", ","))
            too_long = len(written) > max(map(len, options)) + _LEAST_READ * 2 or self.reply.room < 1
            if line_end or too_long or not (is_open or len(said) < _LEAST_READ):
                return said, bool(line_end)
            token = yield Peek(token)
        return written.decode(errors="ignore").lstrip(_MARKUP), True


def _none_of_them(start: int, said: str) -> Override:
    return Override(start, (), "It is none of the options.", said)
