"""The thinking that comes before an answer."""

import codecs

from socore._engine.messages import Job, Thinking, Token
from socore._plugins.vocabulary import Vocabulary

_SEPARATOR = "\n\n"  # what thinking models write between the end marker and the answer


class Thought:
    """Finds the markers in the text, however they were tokenised."""

    def __init__(self, job: Job, thinking: Thinking, vocabulary: Vocabulary) -> None:
        self.opened = thinking.opened or job.constraint is not None
        """Until it is, the text may still turn out to be an answer with no thinking."""
        self.closed = False
        self.skipped = False
        """The model began its answer without thinking, with the `undecided` tokens."""
        self.tokens: list[int] = []
        self.undecided: list[Token] = []
        self._job = job
        self._vocabulary = vocabulary
        self._start, self._end = thinking.start.encode(), thinking.end.encode()
        self.text = bytearray()
        self._released = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        special = [token for token in vocabulary.special_ids if vocabulary.tokens[token] == self._end]
        self._end_tokens = special[:1] or vocabulary.encode(thinking.end)
        self._separator = list(thinking.before_answer) or vocabulary.encode(_SEPARATOR)
        self._budget = job.max_tokens if thinking.budget is None else thinking.budget
        no_room = self._budget + len(self._end_tokens) + len(self._separator) >= job.max_tokens
        if no_room and (thinking.budget is not None or job.finish_within_budget):
            self._budget = job.max_tokens // 2
        self._close_if_spent(ends=False)

    def add(self, token: Token) -> None:
        job = self._job
        ends = token.id in self._vocabulary.end_ids or token.id in job.stop_token_ids
        if not self.opened:
            self.undecided.append(token)
        if not ends:
            self.tokens += self._read(token.id)
        self._close_if_spent(ends)
        may_open = (
            not ends and len(self.tokens) < job.max_tokens and self._start.startswith(self.text.lstrip())
        )
        self.skipped = not (self.opened or may_open)

    def _close_if_spent(self, ends: bool) -> None:
        if self.opened and not self.closed and (ends or len(self.tokens) >= self._budget):
            self.closed = True
            self.tokens += self._end_tokens + self._separator
        del self.tokens[self._job.max_tokens :]

    def _read(self, token: int) -> list[int]:
        """Return the tokens to write for `token`. At the end marker they lead up to the answer."""
        data = self._vocabulary.tokens[token]
        opens = self._start.startswith(self.text.lstrip() + data)  # The marker may go on after this token.
        if token in self._vocabulary.special_ids and not opens and data not in (self._start, self._end):
            return [token]
        self.text += data
        self.opened = self.opened or self.text.lstrip().startswith(self._start)
        found = self.text.find(self._end, max(0, len(self.text) - len(data) - len(self._end)))
        if found < 0 or not self.opened:
            return [token]
        # What a token holds beyond the marker would be the start of the answer, written with no mask.
        beyond = len(self.text) - found - len(self._end)
        del self.text[found:]
        self.closed = True
        last = self._vocabulary.encode(data[:-beyond].decode(errors="ignore")) if beyond else [token]
        return last + self._separator

    def release(self, final: bool) -> str:
        """Give up the text that cannot be part of a marker."""
        if not self.opened:
            return ""
        if not self._released:
            head = self.text.lstrip()
            if head.startswith(self._start):
                self._released = len(self.text) - len(head) + len(self._start)
            elif self._start.startswith(head) and not (final or self.closed):
                return ""
        length = len(self.text) if final or self.closed else len(self.text) - len(self._end) + 1
        first, self._released = self._released, max(self._released, length)
        return self._decoder.decode(self.text[first : self._released])
