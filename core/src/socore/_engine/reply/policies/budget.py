"""`finish_within_budget`: keeps as much of the model's text as leaves room for a valid ending."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count as counting
from typing import NamedTuple

from socore._constraints.decoding.bitmask import has
from socore._constraints.decoding.ending import shortest_ending
from socore._constraints.decoding.repair.variants import shared_length
from socore._constraints.decoding.scanner import leaves, values
from socore._engine.reply.actions import Actions, Background, ForceEnding
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy, earliest_hold
from socore._engine.reply.view import ReplyView

_OUT_OF_TOKENS = "`max_tokens` was reached, and `finish_within_budget` wrote the ending."


class _Milestone(NamedTuple):
    searched: int
    """After how many tokens an ending was last looked for."""
    kept: int
    """After how many one is known to fit."""
    whole: list[int] | None
    """The answer with that ending."""


class Budget(Policy):
    """A stream is released up to a milestone from which an ending is known to fit. The final search skips no
    milestone, so it never goes back beyond one of those, and the answer is the same streamed or not.
    """

    def __init__(self, reply: ReplyView, others: Sequence[Policy]) -> None:
        super().__init__(reply)
        self._others = others
        self._start = _Milestone(len(reply.tokens), len(reply.tokens), None)

    def beside_forward_pass(self) -> None:
        reply, guide, last = self.reply, self.reply.guide, self._last
        if not reply.job.stream:
            return
        count = _milestone(guide.tokens_before(earliest_hold(self._others)))
        if count > last.searched:
            whole = self._completed(count, reply.capacity - count)
            found = _Milestone(count, count, whole) if whole else last._replace(searched=count)
            reply.note(found, guide.offsets[count])

    def hold(self) -> int:
        return self.reply.guide.offsets[self._last.kept]

    def on_limit(self) -> Actions[None]:
        yield Background()
        if (whole := self._longest()) is not None:
            yield ForceEnding(whole, partial(self._changes, self.reply.text))

    @property
    def _last(self) -> _Milestone:
        return self.reply.last_note(_Milestone) or self._start

    def _longest(self) -> list[int] | None:
        reply, count = self.reply, len(self.reply.tokens)
        kept = max(self._last.kept, reply.guide.tokens_before(reply.released))
        for failures in counting():
            whole = self._completed(count, reply.capacity)
            if whole is not None and len(whole) <= reply.capacity:
                return whole
            if count <= kept or reply.abandoned.is_set():
                break
            # Giving up a token may lengthen the ending by as much, so the strides have to grow.
            stride = count if whole is None else max(len(whole) - reply.capacity, 2**failures // 4)
            count = max(count - stride, _milestone(count - 1), kept)
        return self._last.whole

    def _completed(self, count: int, limit: int) -> list[int] | None:
        """The first `count` tokens and their shortest valid ending, if that has at most `limit` tokens."""
        reply, head, allowed = self.reply, self.reply.guide.tokens[:count], self.reply.limits.allowed
        ending = shortest_ending(reply.prepared, head, limit, reply.abandoned)
        if ending is None or not (allowed is None or all(has(allowed, token) for token in ending)):
            return None
        return [*head, *ending]

    def _changes(self, own: bytes) -> Iterator[Override]:
        """Find where the text, as it has been ended, is not the model's `own`."""
        text, documents = self.reply.text, self.reply.documents
        same = shared_length(own, text)
        if not documents:
            yield Override(0, (), _OUT_OF_TOKENS)
        for start, rules in documents.items():
            finished = {(one.start, one.end) for one in values(own, start) if one.end <= same}
            final = {one.start for one in leaves(text, start)}
            for one in values(text, start):
                path, is_leaf = tuple(one.location.path()), one.start in final
                changed = (one.start, one.end) not in finished and (is_leaf or text[one.start] == ord("["))
                if changed and not rules.expectation.at(path).is_constant:
                    yield Override(start, path, _OUT_OF_TOKENS)
            for one in leaves(own, start):
                if one.end > same:
                    yield Override(start, tuple(one.location.path()), _OUT_OF_TOKENS)


def _milestone(count: int) -> int:
    """The last one within `count` tokens. They spread out, because each search replays the text."""
    return count - count % max(4, 2 ** count.bit_length() // 16)
