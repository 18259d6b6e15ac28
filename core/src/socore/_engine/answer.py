"""The text that a caller asked for: when it ends, and what of it may be released."""

import threading
from collections.abc import Callable, Sequence

from socore._constraints.decoding.bitmask import Mask, pack
from socore._engine.messages import Job, Token
from socore._engine.transcript import Transcript
from socore._engine.writer import Draft, OutputTokens
from socore._errors import GenerationError
from socore._plugins.vocabulary import Vocabulary


class Answer:
    """An answer with no constraint. It writes on from the end of `output`."""

    def __init__(self, job: Job, vocabulary: Vocabulary, output: OutputTokens) -> None:
        self.transcript = Transcript()
        self.ended = False
        self.ended_by_token = False
        """An end token is counted, though it is not in the output."""
        self.stop: str | None = None
        """The stop string that the last token completed, if that ended the answer."""
        self.attempt = 0
        """How often tokens were taken back."""
        self.repairs = 0
        self.steered = False
        self.grammar_masks: Mask | None = None
        """For each row of the step, where `fill_masks` gave wider ones than the answer keeps to."""
        self.errand: Callable[[], None] | None = None
        """Work that may take long, and must be done before the answer goes on."""
        self.abandoned = threading.Event()
        self._job = job
        self._vocabulary = vocabulary
        self._output = output
        self._stops = [stop.encode() for stop in job.stop if stop]
        words = vocabulary.mask_words
        allowed = job.sampling.allowed_token_ids
        self._allowed = None if allowed is None else pack(allowed, words)
        self._enders = pack([*vocabulary.end_ids, *job.stop_token_ids], words)

    @property
    def masked(self) -> bool:
        return self._allowed is not None or len(self._output.tokens) < self._job.min_tokens

    @property
    def steers(self) -> bool:
        """Whether reaching `max_tokens` takes one more step, in which `steer` stands in for a token."""
        return False

    @property
    def can_draft(self) -> bool:
        return True

    def fill_masks(self, draft: Draft, masks: Mask) -> None:
        masks[:] = -1
        for stop, row in zip(draft.stops, masks, strict=True):
            self._limit(row, stop)

    def offer(self, token: Token, row: int) -> Mask | None:
        """Act on a row's first draw, or return the mask to draw again under."""
        self.add(token)
        return None

    def add(self, token: Token) -> None:
        """Take a sampled token."""
        if self._ends(token.id):
            self.ended = self.ended_by_token = True
            return
        data = b"" if token.id in self._vocabulary.special_ids else self._vocabulary.tokens[token.id]
        if self._job.strip_leading_space and not self.transcript.tokens:
            data = data.removeprefix(b" ")
        self._append(token, data)

    def dead_end(self) -> None:
        """No token was allowed."""
        raise GenerationError(
            "No token is allowed here: allowed_token_ids, min_tokens and the constraint exclude each other.",
            code="no_token_allowed",
        )

    def steer(self) -> None:
        """Write an ending that fits `max_tokens`, if there is one."""

    def release(self, final: bool) -> tuple[str, Sequence[Token]]:
        transcript = self.transcript
        length = len(transcript.text) if final else transcript.clear_of(self._stops, self._lasting())
        return transcript.release(length)

    def _ends(self, token: int) -> bool:
        if token in self._vocabulary.end_ids and not self._job.ignore_eos:
            return True
        return token in self._job.stop_token_ids

    def _limit(self, row: Mask, ahead: int) -> None:
        """Apply the request's own limits to the mask that lies `ahead` tokens on."""
        if self._allowed is not None:
            row &= self._allowed
        if len(self._output.tokens) + ahead < self._job.min_tokens:
            row &= ~self._enders

    def _append(self, token: Token, data: bytes) -> None:
        self._output.tokens.append(token.id)
        self.transcript.append(token, data)
        self.stop = None
        if self._stops and len(self._output.tokens) > self._job.min_tokens:
            for start in self.transcript.find_new(self._stops):
                if self._could_end_at(start):
                    found = (stop for stop in self._stops if self.transcript.text.startswith(stop, start))
                    self.stop = min(found, key=len).decode()
                    self.transcript.cut(start)
                    self.ended = True
                    return

    def _could_end_at(self, length: int) -> bool:
        return True

    def _lasting(self) -> int:
        """How many tokens only a stop string could take back."""
        return len(self.transcript.tokens)
