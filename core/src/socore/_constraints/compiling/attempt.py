"""One backend's try at one constraint. It runs in a worker."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from attrs import field, frozen

from socore._constraints.compiling.enforcement import Enforcement, make_enforcement
from socore._constraints.compiling.options import Policy
from socore._constraints.compiling.refusal import Refusal
from socore._constraints.decoding.bitmask import pack
from socore._plugins.constraint import Constraint
from socore._plugins.matcher import CompiledGrammar
from socore._plugins.registry import Registry
from socore._plugins.vocabulary import Vocabulary

_MAX_MASK_SECONDS = 2.0
"""Of processor time. A reply would pay it for every token."""
_QUICK_SECONDS = 0.02
_LONG_TRIAL = 12
"""Tokens to walk through a grammar that was slow to compile, since those are the ones that fail later."""
_MAX_REASON = 400


@frozen(eq=False)
class CompileContext:
    """All that compiling needs. The server has one, and each worker a copy."""

    registry: Registry
    vocabulary: Vocabulary
    options: Mapping[str, Mapping[str, Any]]

    def compile(self, backend: str, constraint: Constraint, data: bytes | None = None) -> CompiledGrammar:
        """Compile the constraint, or load `data` if a worker has done that already."""
        hook, source = (
            ("compile", {"constraint": constraint}) if data is None else ("deserialize", {"data": data})
        )
        plugin = self.registry.backend(backend)
        grammar: CompiledGrammar | None = plugin.call(
            hook, vocabulary=self.vocabulary, options=self.options[backend], **source
        )
        if grammar is None:
            raise TypeError(f"its {hook} hook returned nothing")
        return grammar

    def copier(self) -> Callable[[], CompileContext]:
        """Return a function that pickles, and makes this context again where it is called."""
        unlisted = {}
        for plugin in self.registry.backends():
            if not plugin.distribution:
                source = plugin.hooks["compile"].get_hookimpls()[0].plugin
                unlisted[plugin.name] = source.__name__ if isinstance(source, ModuleType) else source
        return partial(_rediscover, unlisted, self.vocabulary, self.options)


def _rediscover(
    unlisted: Mapping[str, object], vocabulary: Vocabulary, options: Mapping[str, Mapping[str, Any]]
) -> CompileContext:
    """`unlisted` has the backends with no entry point, each as the name of its module or as an object."""
    extra = {
        name: importlib.import_module(source) if isinstance(source, str) else source
        for name, source in unlisted.items()
    }
    return CompileContext(Registry.discover(extra), vocabulary, options)


@frozen
class Built:
    """A grammar that compiled and passed its trial."""

    enforcement: Enforcement
    data: bytes | None = field(repr=False)
    """The grammar, if its backend can serialise it."""
    seconds: float


def survey(
    context: CompileContext, backend: str, constraint: Constraint, policy: Policy
) -> Enforcement | Refusal:
    try:
        return make_enforcement(
            constraint,
            policy,
            context.registry.backend(backend),
            context.options[backend],
            context.vocabulary,
        )
    except BaseException as error:  # a panic in a Rust library is not an Exception
        return failure(error)


def build(context: CompileContext, backend: str, enforcement: Enforcement) -> Built | Refusal:
    try:
        started = time.thread_time()
        grammar = context.compile(backend, enforcement.constraint)
        seconds = time.thread_time() - started
        steps = 1 if seconds < _QUICK_SECONDS else _LONG_TRIAL
        _try_out(grammar, context.vocabulary, enforcement.special_ids(), steps)
        plugin = context.registry.backend(backend)
        if "forced_tokens" in plugin.description.abilities:
            grammar.matcher().forced_tokens()  # it may never return, and the engine cannot be killed
        return Built(enforcement, grammar.serialize() if plugin.implements("deserialize") else None, seconds)
    except BaseException as error:
        if ordered := enforcement.in_order(f"the backend otherwise {failure(error).reason}"):
            return build(context, backend, ordered)
        return failure(error)


def attempt(
    context: CompileContext, backend: str, constraint: Constraint, policy: Policy
) -> Built | Enforcement | Refusal:
    """Compile at once, unless this backend leaves keywords to the text that another might enforce."""
    enforcement = survey(context, backend, constraint, policy)
    return (
        enforcement
        if isinstance(enforcement, Refusal) or enforcement.checked()
        else build(context, backend, enforcement)
    )


def failure(error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RecursionError):
        return Refusal("failed: the constraint nests or refers too deeply")
    detail = str(error) if type(error) in (ValueError, RuntimeError) else f"{type(error).__name__}: {error}"
    return Refusal("failed: " + " ".join(detail.split())[:_MAX_REASON].removesuffix("."))


def _try_out(grammar: CompiledGrammar, vocabulary: Vocabulary, named: frozenset[int], steps: int) -> None:
    """Raise unless the first masks come quickly, and each lets the reply go on or end."""
    matcher, row = grammar.matcher(), np.empty(vocabulary.mask_words, np.int32)
    barred = pack(vocabulary.special_ids - named - set(vocabulary.end_ids), len(row))
    for _ in range(steps):
        started = time.thread_time()
        matcher.fill_mask(row)
        if time.thread_time() - started > _MAX_MASK_SECONDS:
            raise Refusal(f"takes more than {_MAX_MASK_SECONDS:g} s to choose each token")
        allowed = np.flatnonzero(np.unpackbits((row & ~barred).view(np.uint8), bitorder="little"))
        allowed = allowed[allowed < len(vocabulary.tokens)]
        if not len(allowed):
            raise Refusal("failed its trial: it allows no token, so no text may satisfy the constraint")
        visible = (
            t for t in map(int, allowed) if t not in vocabulary.end_ids and vocabulary.tokens[t].strip()
        )
        if (token := next(visible, None)) is None:
            return
        if not matcher.accept(token):
            raise Refusal("failed its trial: it refuses a token that its mask allows")
