"""The text that a caller asked for, written by a coroutine that waits for the step loop."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from socore._constraints.decoding.bitmask import Mask
from socore._engine.messages import Finished, Job, Token
from socore._engine.reply.actions import Background
from socore._engine.reply.buffer import ReplyBuffer
from socore._engine.reply.scoring import Scoring
from socore._engine.reply.stops import StopStrings
from socore._plugins.vocabulary import Vocabulary

T = TypeVar("T")


class Sample(NamedTuple):
    """Waits for the next token. It is sent that token and the index of its row in the step."""


class Redraw(NamedTuple):
    """Waits for another token from the row that was just sampled. It is sent that token."""

    mask: Mask


Wait: TypeAlias = Sample | Redraw | Scoring | Background
Waits: TypeAlias = Generator[Wait, Any, T]


class Answer(ABC):
    def __init__(self, job: Job, buffer: ReplyBuffer) -> None:
        self.buffer = buffer
        self.ended = False
        """Whether it came to an end of its own, and not to `max_tokens`."""
        self._job = job
        self._stops = StopStrings(job, buffer)
        self._stop: str | None = None
        self._completion_tokens: int | None = None

    @abstractmethod
    def write(self) -> Waits[None]:
        """Write the answer to its end. The caller holds the coroutine, so that no reference cycle forms."""

    def outcome(self) -> Finished:
        """Make the last changes to the text, and say how it went."""
        count = self._completion_tokens or self.buffer.position
        return Finished(
            reason="stop" if self.ended else "length",
            stop=self._stop,
            completion_tokens=min(count, self._job.max_tokens),
        )

    def release(self, final: bool) -> tuple[str, Sequence[Token]]:
        """A stream may send the tokens that neither a policy nor a stop string could still take back."""
        return self.buffer.release(len(self.buffer.text) if final else self._stops.hold(self._hold()))

    def _hold(self) -> int:
        return len(self.buffer.text)

    def _end_by_token(self) -> None:
        """The end token is counted, though it is not in the text."""
        self.ended, self._completion_tokens = True, self.buffer.position + 1

    def _end_at_stop(self, start: int, stop: str) -> None:
        self.ended, self._stop, self._completion_tokens = True, stop, self.buffer.position
        self.buffer.cut(start)


class FreeAnswer(Answer):
    """An answer with no constraint."""

    def __init__(self, job: Job, buffer: ReplyBuffer, vocabulary: Vocabulary) -> None:
        super().__init__(job, buffer)
        self._vocabulary = vocabulary

    def write(self) -> Waits[None]:
        job, vocabulary, buffer = self._job, self._vocabulary, self.buffer
        while not buffer.is_full:
            token, _ = yield Sample()
            if token.id in job.stop_token_ids or (token.id in vocabulary.end_ids and not job.ignore_eos):
                self._end_by_token()
                return
            data = b"" if token.id in vocabulary.special_ids else vocabulary.tokens[token.id]
            buffer.append(
                token, data.removeprefix(b" ") if job.strip_leading_space and not buffer.tokens else data
            )
            for start, stop in self._stops.completed():
                self._end_at_stop(start, stop)
                return
