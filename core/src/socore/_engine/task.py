"""A job inside the engine."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from attrs import define, evolve, field

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.repair.variants import shared_length
from socore._engine.messages import Event, Failed, Finished, Job
from socore._engine.sequence import Sequence
from socore._engine.writer import Draft, Writer
from socore._errors import CoreError, GenerationError

logger = logging.getLogger("socore.engine")


@define(eq=False)
class Task:
    job: Job
    sink: Callable[[Event], None]
    writer: Writer
    sequence: Sequence
    draft: Draft = field(factory=Draft)
    masks: Future[Mask] | None = None
    """For `draft`. Until it is done, the writer belongs to the thread that fills them."""
    background: Future[None] | None = None
    """The writer's background work, if it outlasted its step. The writer belongs to that thread meanwhile."""
    slow: bool = False
    """Its last masks took longer than a step should wait."""
    forward_passes: int = 0
    forced: int = 0
    first_token_at: float | None = None

    @property
    def is_blocked(self) -> bool:
        return bool(self.background or (self.masks and not self.masks.done()))

    def abandon(self) -> None:
        self.writer.abandon()
        for future in (self.masks, self.background):
            if future:
                future.cancel()

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Let whatever goes wrong inside cost this job alone."""
        try:
            yield
        except BaseException as error:  # a panic in Rust is no Exception
            self.writer.outcome = failure(error)

    def follow(self, computed: int) -> int:
        """Bring the sequence up to date, after a pass over its first `computed` tokens and the draft.

        Returns how many tokens of the draft were right.
        """
        sequence, writer, start = self.sequence, self.writer, self.sequence.prompt_length
        old, new = sequence.tokens[start:], writer.tokens
        same = shared_length([*old, *self.draft.tokens] if computed == len(sequence.tokens) else old, new)
        right = max(same - len(old), 0)
        sequence.tokens[start:] = new
        lasting = len(sequence.tokens) - writer.lookahead if writer.lookahead else None
        sequence.advance(min(start + same, computed + right), lasting)
        return right

    def report(self) -> None:
        """Send what is new, and the outcome if there is one."""
        if self.first_token_at is None and self.forward_passes and self.writer.tokens:
            self.first_token_at = time.monotonic()
        if not isinstance(self.writer.outcome, Failed):
            with self.isolated():
                if delta := self.writer.release():
                    self.sink(delta)
        outcome = self.writer.outcome
        if isinstance(outcome, Finished):
            outcome = evolve(
                outcome,
                cached_tokens=self.sequence.cached or 0,
                forward_passes=self.forward_passes,
                first_token_at=self.first_token_at,
            )
        if outcome:
            send(self.sink, outcome)


def failure(error: BaseException) -> Failed:
    if isinstance(error, CoreError):
        return Failed(error)
    logger.error("A request failed while its reply was being written", exc_info=error)
    return Failed(
        GenerationError(f"Generation failed: {type(error).__name__}: {error}", code="backend_failed")
    )


def send(sink: Callable[[Event], None], event: Event) -> None:
    try:
        sink(event)
    except Exception:
        logger.exception("The receiver of a reply failed")
