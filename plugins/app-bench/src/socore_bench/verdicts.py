"""Whether a schema's valid examples can be generated, and its invalid ones are stopped."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Literal, TypeAlias

from attrs import frozen

from socore import ConstraintError
from socore.app import SchemaWalker

Outcome: TypeAlias = Literal["pass", "accepts_invalid", "rejects_valid", "refused"]


@frozen
class Case:
    id: str
    schema: Any
    examples: list[tuple[bool, Any]]
    """Whether each is valid, and its value."""


@frozen
class Verdict:
    id: str
    outcome: Outcome
    detail: str = ""
    by_grammar_alone: bool = False
    """It passed, and no invalid example got as far as needing a check."""
    unchecked: bool = False
    """It passed, and no keyword is left to the checks."""


def judge(cases: Iterable[Case], walker: SchemaWalker, *, masks: bool = False) -> Iterator[Verdict]:
    compiling: deque[tuple[Case, Future[Any]]] = deque()
    for case in cases:
        compiling.append((case, walker.compile(case.schema)))
        if len(compiling) > 1:  # The next schema compiles while this one is walked.
            yield _verdict(*compiling.popleft(), masks)
    yield from (_verdict(case, future, masks) for case, future in compiling)


def _verdict(case: Case, future: Future[Any], masks: bool) -> Verdict:
    try:
        compiled = future.result()
    except ConstraintError as error:
        return Verdict(case.id, "refused", error.message)
    stops = [(valid, SchemaWalker.walk(compiled, value, masks=masks)) for valid, value in case.examples]
    for number, (valid, stop) in enumerate(stops):
        if not valid and not stop:
            return Verdict(case.id, "accepts_invalid", f"Example {number} gets through {compiled.backend}.")
    for number, (valid, stop) in enumerate(stops):
        if valid and stop:
            return Verdict(case.id, "rejects_valid", f"Example {number}: {stop.reason}")
    by_grammar = all(stop.by_grammar for _, stop in stops if stop)
    return Verdict(case.id, "pass", "", by_grammar, unchecked=not compiled.checked_on_text)
