"""Walk a schema's examples through the matcher and the checks that serving uses."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Literal, TypeAlias

import numpy as np
from attrs import frozen

from socore._constraints.compiling.compiler import Compiler
from socore._constraints.compiling.options import ConstraintOptions
from socore._constraints.decoding.bitmask import has
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.prepared import Prepared
from socore._errors import ConstraintError
from socore._plugins.constraint import JsonSchema

Outcome: TypeAlias = Literal["pass", "accepts_invalid", "rejects_valid", "refused"]

_OPEN = ConstraintOptions(disable_additional_properties=False)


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


@frozen
class _Stop:
    by_grammar: bool
    reason: str


def judge(cases: Iterable[Case], compiler: Compiler, *, masks: bool = False) -> Iterator[Verdict]:
    """With `masks`, each token must be in the mask as well as be accepted, which takes far longer."""
    compiling: deque[tuple[Case, Future[Prepared]]] = deque()
    for case in cases:
        compiling.append((case, compiler.prepare(JsonSchema(case.schema), _OPEN)))
        if len(compiling) > 1:  # The next schema compiles while this one is walked.
            yield _verdict(*compiling.popleft(), masks)
    yield from (_verdict(case, future, masks) for case, future in compiling)


def _verdict(case: Case, future: Future[Prepared], masks: bool) -> Verdict:
    try:
        prepared = future.result()
    except ConstraintError as error:
        return Verdict(case.id, "refused", error.message)
    stops = [(valid, _walk(prepared, value, masks)) for valid, value in case.examples]
    for number, (valid, stop) in enumerate(stops):
        if not valid and not stop:
            return Verdict(case.id, "accepts_invalid", f"Example {number} gets through {prepared.backend}.")
    for number, (valid, stop) in enumerate(stops):
        if valid and stop:
            return Verdict(case.id, "rejects_valid", f"Example {number}: {stop.reason}")
    by_grammar = all(stop.by_grammar for _, stop in stops if stop)
    return Verdict(case.id, "pass", "", by_grammar, unchecked=not prepared.checked_on_text)


def _walk(prepared: Prepared, value: Any, masks: bool) -> _Stop | None:
    """Return what stops the value from being generated. The grammar counts first, even after a check."""
    vocabulary = prepared.vocabulary
    text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    row = np.empty(vocabulary.mask_words, np.int32)
    guide, fault = Guide(prepared, vocabulary), None
    try:
        for token in vocabulary.encode(text):
            if masks:
                guide.fill_mask(row)
                guide.narrow(row)
            if (masks and not has(row, token)) or not (guide.step(token) if fault else guide.advance(token)):
                before, refused = _excerpt(guide.text[-40:]), _excerpt(vocabulary.tokens[token])
                return _Stop(True, f"{prepared.backend} does not take {refused} after {before}.")
            fault = guide.fault
        if not guide.complete():
            return _Stop(True, f"{prepared.backend} does not let it end.")
    except Exception as error:  # In serving, too, a matcher that fails costs that one reply.
        return _Stop(True, f"{prepared.backend} failed: {error}")
    fault = fault or guide.finish()
    return _Stop(False, fault.message) if fault else None


def _excerpt(data: bytes | bytearray) -> str:
    return repr(data.decode(errors="replace"))
