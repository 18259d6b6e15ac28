"""Which backend runs a constraint."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from attrs import evolve, frozen

from socore._constraints.compiling.attempt import Built, CompileContext, attempt, build, failure
from socore._constraints.compiling.enforcement import Enforcement, cannot_enforce
from socore._constraints.compiling.options import Policy
from socore._constraints.compiling.refusal import Refusal
from socore._constraints.compiling.workers.pool import Pool
from socore._constraints.compiling.workers.process import Deadline
from socore._plugins.constraint import Constraint
from socore._plugins.matcher import CompiledGrammar

_Task: TypeAlias = Callable[[CompileContext], Built | Enforcement | Refusal]

_SHARE = 2 / 3
"""Of the time left, what a backend may take while another is still to be tried."""


@frozen
class Chosen:
    backend: str
    built: Built
    grammar: CompiledGrammar
    fallback_reason: str | None


class Selection:
    """Takes the first backend that enforces everything, or else the one that leaves least to the text."""

    def __init__(self, context: CompileContext, pool: Pool, policy: Policy, deadline: Deadline) -> None:
        self._context, self._pool, self._policy, self._deadline = context, pool, policy, deadline
        self._refusals: dict[str, Refusal] = {}
        self._partial: dict[str, Enforcement] = {}
        self._lasting = True

    def choose(self, constraint: Constraint) -> Chosen | Refusal:
        """The reason of a refusal is the whole message."""
        for backend in self._policy.backends:
            task = partial(attempt, backend=backend, constraint=constraint, policy=self._policy)
            if chosen := self._try(backend, task):
                return chosen
            if (refusal := self._refusals.get(backend)) and refusal.everywhere:
                return refusal
        for backend, enforcement in sorted(self._partial.items(), key=lambda pair: len(pair[1].checked())):
            if chosen := self._try(backend, partial(build, backend=backend, enforcement=enforcement)):
                return chosen
        return self._refused()

    def _try(self, backend: str, task: _Task) -> Chosen | None:
        if self._deadline.remaining() <= 0 and self._refusals:
            self._lasting = False
            return None
        others = any(one != backend and one not in self._refusals for one in self._policy.backends)
        outcome = self._pool.run(task, self._deadline, _SHARE if others else 1)
        result = self._load(backend, outcome) if isinstance(outcome, Built) else outcome
        match result:
            case Chosen():
                return result
            case Enforcement() if self._policy.text_checks:
                self._partial[backend] = result
            case Enforcement():
                self._refusals[backend] = shortfall(result, text_checks=False)
            case Refusal():
                self._refusals[backend] = result
                self._lasting &= result.lasting
        return None

    def _load(self, backend: str, built: Built) -> Chosen | Refusal:
        # Nothing can stop a compile in this process, so it starts only if the trial says that it will fit.
        if built.data is None and built.seconds > self._deadline.remaining():
            return self._deadline.missed()
        try:
            grammar = self._context.compile(backend, built.enforcement.constraint, built.data)
        except BaseException as error:  # a panic in a Rust library is not an Exception
            return evolve(failure(error), lasting=False)
        return Chosen(backend, built, grammar, self._fallback_reason(backend))

    def _fallback_reason(self, backend: str) -> str | None:
        first = self._policy.backends[0]
        if backend == first:
            return None
        return f"{first} {(self._refusals.get(first) or shortfall(self._partial[first])).reason}"

    def _refused(self) -> Refusal:
        tried = [backend for backend in self._policy.backends if backend in self._refusals]
        sentences = [f"The backend {backend} {self._refusals[backend].reason}." for backend in tried]
        if len(self._policy.backends) < len(self._context.registry.backends()):
            sentences.append("No other backend was tried, because fallback is disabled.")
        return evolve(self._refusals[tried[0]], reason=" ".join(sentences), lasting=self._lasting)


def shortfall(enforcement: Enforcement, *, text_checks: bool = True) -> Refusal:
    """Name the first thing that the grammar leaves to the text."""
    node, note = enforcement.checked()[0]
    reason = cannot_enforce(note.keyword, note.pointer) + ("" if text_checks else ", and text_checks is off")
    return Refusal(reason, note.pointer, node)
