"""Keeps the model's meaning under a regex or a grammar, where the whole answer is one value."""

from typing import NamedTuple

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._engine.messages import Token
from socore._engine.reply.actions import EXACT, Actions, Background, Change, Finish, Peek, Resample
from socore._engine.reply.coercion.forms import is_copied
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.token_sets import end_tokens, everything
from socore._plugins.constraint import Regex
from socore._values import read

_TERMINATORS = b',.;!?)}]"\r\n'
_MAX_READ = 32
_JOINERS = (b".", b",", b"/", b":", b"-", b"@", b" ")


class _Ending(NamedTuple):
    """The model has tried to end the answer."""

    length: int


class WholeText(Policy):
    def probe_mask(self, ahead: bytes) -> Mask:
        return everything(self.reply.vocabulary)

    def narrow(self, mask: Mask) -> Mask | None:
        """Once the model has wanted to end, leave only the end tokens as soon as they are allowed."""
        vocabulary = self.reply.vocabulary
        return end_tokens(vocabulary) if self._is_ending and has(mask, vocabulary.end_ids[0]) else None

    def awaits_next_token(self) -> bool:
        """Whether the text could be a number or a word that is cut short."""
        unfinished = self.reply.guide.text[-1:].isalnum()
        return unfinished and not self._is_ending and not self.reply.is_overridden(0, ())

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        if not sampled.refused:
            return
        text, vocabulary, (token, mask, _) = self.reply.guide.text, self.reply.vocabulary, sampled
        data, complete = self._data(token), has(mask, vocabulary.end_ids[0])
        if complete and (text[-1:].isdigit() or (text[-1:].isalpha() and data in _JOINERS and data != b" ")):
            yield from self._after_word(token)
        elif text and data[:1] in _TERMINATORS and (complete or data.startswith(b"\n")):
            self._end()
            yield Resample(EXACT if complete else (yield from self._override(token)))
        elif (alike := mask & self._alike(data)).any():
            yield Resample(EXACT, alike)
        elif not data.isspace():
            if complete and data[:1].isspace():
                self._end()
            yield Resample((yield from self._override(token)))

    def _after_word(self, token: Token) -> Actions[None]:
        """After a point or the like, only the next token tells whether the number or the word went on."""
        mark = self._data(token)
        in_doubt = not self._is_ending and mark in _JOINERS and self.reply.room > 0
        self._end()
        if in_doubt:
            token = yield Peek(token)
        following, last = self._data(token), self.reply.text.rpartition(b" ")[2]
        is_scaled = following[1:2].isalpha() and read(
            (last + following).decode(errors="ignore")
        )  # "2 million"
        went_on = following[:1].isdigit() or (following[:1].isalpha() and mark != b" ") or is_scaled
        change = (yield from self._override(token, mark * in_doubt)) if went_on else EXACT
        yield Finish(change) if in_doubt else Resample(change)

    def _override(self, token: Token, ahead: bytes = b"") -> Actions[Change]:
        """Let the model finish its line. The answer is one value, so only its first override is recorded."""
        reply = self.reply
        if reply.is_overridden(0, ()):
            return EXACT
        while b"\n" not in (ahead := ahead + self._data(token)) and len(ahead) < _MAX_READ and reply.room > 0:
            token = yield Peek(token)
        line, finished, _ = ahead.partition(b"\n")
        said = (reply.text + line).decode(errors="ignore").strip()
        yield Background()
        copied = bool(finished) and is_copied(said.removesuffix("."), reply.job.prompt_text)
        kind = "regex" if isinstance(reply.prepared.constraint, Regex) else "grammar"
        return Override(
            0, (), f"It does not match the {kind}.", said + "..." * (not finished), misleading=copied
        )

    @property
    def _is_ending(self) -> bool:
        return self.reply.last_note(_Ending) is not None

    def _end(self) -> None:
        self.reply.note(_Ending(len(self.reply.guide.text)))

    def _data(self, token: Token) -> bytes:
        vocabulary = self.reply.vocabulary
        return b"\n" if token.id in vocabulary.special_ids else vocabulary.tokens[token.id]

    def _alike(self, data: bytes) -> Mask:
        """The tokens that differ from `data` only in case, or in a space before it."""
        vocabulary, word = self.reply.vocabulary, data.strip()
        forms = {
            gap + form
            for gap in (b"", b" ")
            for form in (word.lower(), word.capitalize(), word.upper(), word)
        }
        first = (next(vocabulary.starting_with(form), None) for form in forms if word)
        tokens = (token for token in first if token is not None and vocabulary.tokens[token] in forms)
        return pack(tokens, vocabulary.mask_words)
