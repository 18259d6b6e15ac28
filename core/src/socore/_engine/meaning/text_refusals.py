"""Keeps the model's meaning under a regex, a choice or a grammar, where the whole answer is one value."""

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.prepared import Prepared
from socore._engine.meaning.overrides import Override, Overrides
from socore._plugins.constraint import Choice, Constraint, Grammar, Literal, Regex

_TERMINATORS = b',.;!?)}]"\r\n'
_WITHIN_NUMBERS = (b".", b",")


def is_one_text(constraint: Constraint) -> bool:
    options = constraint.options if isinstance(constraint, Choice) else ()
    return isinstance(constraint, Regex | Grammar) or {type(option) for option in options} == {Literal}


class TextRefusals:
    def __init__(self, guide: Guide, overrides: Overrides, prepared: Prepared) -> None:
        self.in_doubt = False
        """A point or a comma was refused after a digit. The next token tells whether the number went on."""
        self._guide = guide
        self._overrides = overrides
        self._vocabulary = vocabulary = prepared.vocabulary
        self._is_choice = isinstance(prepared.constraint, Choice)
        self._ends = pack(vocabulary.end_ids, vocabulary.mask_words)
        self._ending = False

    def narrowed(self, mask: Mask) -> Mask:
        """Once the model has wanted to end, leave only the end tokens as soon as they are allowed."""
        return self._ends if self._ending and has(mask, self._vocabulary.end_ids[0]) else mask

    def may_go_on(self) -> bool:
        """Whether a text that the grammar ends here could be a number or a word that is cut short."""
        last = self._guide.text[-1:]
        unfinished = last.isdigit() if self._is_choice else last.isalnum()
        return unfinished and not self._ending and not self._overrides.has(0, ())

    def rewind(self) -> None:
        self.in_doubt = self._ending = False

    def refused(self, token: int, mask: Mask, room: int) -> Mask:
        """Return the mask to draw under instead. There is `room` for so many more tokens."""
        vocabulary = self._vocabulary
        data = b"\n" if token in vocabulary.special_ids else vocabulary.tokens[token]
        complete, after_digit = has(mask, vocabulary.end_ids[0]), self._guide.text[-1:].isdigit()
        if self.in_doubt or (complete and after_digit):
            self.in_doubt = not self._ending and data in _WITHIN_NUMBERS and room > 0
            self._ending = True
            if data[:1].isalnum():
                self._record("the model had not finished the number")
        elif self._guide.text and data[:1] in _TERMINATORS and (complete or token in vocabulary.special_ids):
            self._ending = True
            if not complete:
                self._record("the model wanted to end it sooner")
        elif (alike := mask & self._alike(data)).any():
            return alike
        elif not data.isspace():
            self._ending |= complete and data[:1].isspace()
            self._record(f"the model wrote {data.decode(errors='replace')!r}")
        return self.narrowed(mask)

    def _record(self, reason: str) -> None:
        if not self._overrides.has(0, ()):
            self._overrides.record(Override(0, (), reason))

    def _alike(self, data: bytes) -> Mask:
        """The tokens that differ from `data` only in case, or in a space before it."""
        word = data.strip()
        forms = {
            gap + form
            for gap in (b"", b" ")
            for form in (word.lower(), word.capitalize(), word.upper(), word)
        }
        first = (next(self._vocabulary.starting_with(form), None) for form in forms if word)
        tokens = (token for token in first if token is not None and self._vocabulary.tokens[token] in forms)
        return pack(tokens, self._vocabulary.mask_words)
