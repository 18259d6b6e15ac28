"""Scores given tokens instead of generating."""

from collections.abc import Sequence

from socore._engine.messages import Delta, Finished, Job, Token
from socore._engine.writer import Allowance, Commit, Draft, Writer
from socore._plugins.runner import Draw, Pick


class ScriptScorer(Writer):
    """A script is a draft that is always accepted."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._script = job.script
        self._logprobs = job.sampling.logprobs or 0
        self._scored: list[Token] = []

    @property
    def tokens(self) -> list[int]:
        return [token.id for token in self._scored]

    def draft(self, allowance: Allowance) -> Draft:
        tokens = self._script[len(self._scored) : -1][: allowance.rows]
        return Draft(tokens, range(len(tokens) + 1))

    def draws(self, draft: Draft) -> list[Draw]:
        done = len(self._scored)
        return [Draw(token=self._script[done + stop], logprobs=self._logprobs) for stop in draft.stops]

    def commit(self, draft: Draft, picks: Sequence[Pick]) -> Commit:
        yield from ()
        self._scored += [Token(pick.token, pick.logprob, pick.top) for pick in picks]
        if len(self._scored) == len(self._script):
            self.outcome = Finished(reason="stop", completion_tokens=0)

    def release(self) -> Delta | None:
        return Delta(tokens=tuple(self._scored)) if self.outcome else None
