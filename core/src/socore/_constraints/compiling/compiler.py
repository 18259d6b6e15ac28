"""From a request's constraint to one that is ready for the engine: once each, and never blocking."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Literal, TypeAlias, TypeVar

from attrs import evolve, frozen
from cachetools import LRUCache

from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.assembly import assemble
from socore._constraints.compiling.attempt import CompileContext, attempt, survey
from socore._constraints.compiling.fingerprint import fingerprint
from socore._constraints.compiling.options import ConstraintOptions, Policy, settle
from socore._constraints.compiling.refusal import Refusal
from socore._constraints.compiling.report import backend_entry, remark_entries, verdict
from socore._constraints.compiling.selection import Chosen, Selection
from socore._constraints.compiling.workers.pool import Pool
from socore._constraints.compiling.workers.process import Deadline
from socore._constraints.decoding.key_order import KeyRules
from socore._constraints.decoding.prepared import Prepared
from socore._errors import ConstraintError, CoreError
from socore._plugins.constraint import Constraint, JsonSchema, Regex, nodes
from socore._plugins.options import read_options
from socore._plugins.registry import Registry
from socore._plugins.vocabulary import Vocabulary
from socore._threads import large_stacks

logger = logging.getLogger("socore.constraints")

T = TypeVar("T")
_Key: TypeAlias = tuple[bytes, Policy, str]

_SERVERS_OWN = ConstraintOptions()
_WARM_UP_SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "number"}}}

# Most libraries do not say how much a grammar holds. These cover ordinary schemas on all four.
_ENTRY_BYTES = 1024
_GRAMMAR_BYTES = 256 << 10
_BYTES_PER_SOURCE_BYTE = 100
_BYTES_PER_SERIALISED_BYTE = 3


@frozen
class CompileEvent:
    backend: str
    outcome: Literal["compiled", "cached", "refused"]
    seconds: float
    fallback: bool


@frozen
class _Entry:
    outcome: Prepared | Refusal
    size: int


class Compiler:
    """Its methods may be called from any thread. Their futures fail with a CoreError."""

    def __init__(
        self,
        registry: Registry,
        config: StructuredOutputsConfig,
        vocabulary: Vocabulary,
        observe: Callable[[CompileEvent], None] | None = None,
    ) -> None:
        given = {registry.backend(name).name: one for name, one in config.backend_options.items()}
        options = {one.name: read_options(one, given.get(one.name, {})) for one in registry.backends()}
        self._context = CompileContext(registry, vocabulary, options)
        self._config = config
        self._observe = observe or (lambda _: None)
        self._lock = threading.Lock()
        self._cache: LRUCache[_Key, _Entry] = LRUCache(config.compile_cache_size, lambda entry: entry.size)
        self._in_progress: dict[_Key, Future[Prepared | Refusal]] = {}
        self._pool = Pool(
            self._context.copier(),
            self._warm_up(),
            size=config.compile_workers,
            max_memory=config.compile_memory,
            timeout=config.compile_timeout,
        )
        self._warming = _in_thread(self._warm_server)  # A request will meet any failure again, and report it.

    def prepare(
        self, constraint: Constraint, options: ConstraintOptions = _SERVERS_OWN, tenant: str = ""
    ) -> Future[Prepared]:
        """Cancelling the future leaves the compile running, for others who wait on it and for the cache.

        Tenants share no entry, since a quick answer would tell one that another has sent the constraint.
        """
        result: Future[Prepared] = Future()
        started = time.monotonic()
        try:
            policy = settle(options, self._config, self._context.registry)
            identity = fingerprint(constraint, self._config.max_constraint_size)
        except CoreError as error:
            error.param = error.param or constraint.param
            result.set_exception(error)
            return result
        shared, fresh = self._find_or_start(
            identity.constraint, (identity.digest, policy, tenant), identity.size
        )

        def deliver(done: Future[Prepared | Refusal]) -> None:
            _settle(result, lambda: self._deliver(done.result(), constraint, policy, fresh, started))

        shared.add_done_callback(deliver)
        return result

    def check(
        self, constraint: Constraint, options: ConstraintOptions = _SERVERS_OWN, tenant: str = ""
    ) -> Future[dict[str, Any]]:
        """Report what a request would get, and what each backend would make of it. It warms the cache."""
        return _in_thread(partial(self._check, constraint, options, tenant))

    def close(self) -> None:
        """Kill the workers, and fail whatever waits on them."""
        self._pool.close()
        with self._lock:
            unfinished: list[Future[Any]] = [self._warming, *self._in_progress.values()]
        # A thread that is still inside a library when the interpreter exits can abort the process.
        wait(unfinished, self._config.compile_timeout)

    def _find_or_start(
        self, constraint: Constraint, key: _Key, size: int
    ) -> tuple[Future[Prepared | Refusal], bool]:
        """Return the one compile for this key, and whether this call started it."""
        with self._lock:
            entry = self._cache.get(key)
            if entry and not (isinstance(entry.outcome, Prepared) and entry.outcome.grammar.worn_out):
                future: Future[Prepared | Refusal] = Future()
                future.set_result(entry.outcome)
                return future, False
            if key in self._in_progress:
                return self._in_progress[key], False
            future = self._in_progress[key] = _in_thread(partial(self._compile, constraint, key, size))
            return future, True

    def _compile(self, constraint: Constraint, key: _Key, source_size: int) -> Prepared | Refusal:
        try:
            entry = self._entry(constraint, key[1], source_size)
            if isinstance(entry.outcome, Prepared) or entry.outcome.lasting:
                with self._lock, suppress(ValueError):  # larger than the whole cache
                    self._cache[key] = entry
            return entry.outcome
        finally:
            with self._lock:
                del self._in_progress[key]

    def _entry(self, constraint: Constraint, policy: Policy, source_size: int) -> _Entry:
        deadline = Deadline(self._config.compile_timeout)
        chosen = Selection(self._context, self._pool, policy, deadline).choose(constraint)
        size = _ENTRY_BYTES + len(policy.whitespace_pattern or "")
        if isinstance(chosen, Refusal):
            # Only `check` reads the notes, and it asks again.
            return _Entry(evolve(chosen, notes=()), size + len(chosen.reason))
        if chosen.fallback_reason:
            level = logging.WARNING if policy.named else logging.INFO
            logger.log(level, "Falling back to the backend %s: %r", chosen.backend, chosen.fallback_reason)
        size += _GRAMMAR_BYTES + _BYTES_PER_SOURCE_BYTE * source_size
        size += chosen.grammar.memory_bytes or _BYTES_PER_SERIALISED_BYTE * len(chosen.built.data or b"")
        return _Entry(self._prepared(constraint, chosen), size)

    def _prepared(self, constraint: Constraint, chosen: Chosen) -> Prepared:
        enforcement, vocabulary = chosen.built.enforcement, self._context.vocabulary
        named = enforcement.special_ids()
        texts = {token: vocabulary.tokens[token] for token in named}
        route, keys = assemble(constraint, enforcement.leaves, texts)
        return Prepared(
            constraint=constraint,
            grammar=chosen.grammar,
            route=route,
            vocabulary=vocabulary,
            abilities=self._context.registry.backend(chosen.backend).description.abilities,
            backend=chosen.backend,
            fallback_reason=chosen.fallback_reason,
            checked_on_text=tuple(dict.fromkeys(note.keyword for _, note in enforcement.checked())),
            special_ids=named,
            key_rules=KeyRules(keys, vocabulary) if keys else None,
            kept_in_order=enforcement.kept_in_order(),
        )

    def _deliver(
        self, outcome: Prepared | Refusal, constraint: Constraint, policy: Policy, fresh: bool, started: float
    ) -> Prepared:
        seconds = time.monotonic() - started
        if isinstance(outcome, Prepared):
            fallback = outcome.fallback_reason is not None
            self._observe(CompileEvent(outcome.backend, "compiled" if fresh else "cached", seconds, fallback))
            return outcome
        self._observe(CompileEvent(policy.backends[0], "refused", seconds, fallback=False))
        node = next(islice(nodes(constraint), outcome.node, None))
        param = outcome.param or node.param or constraint.param
        raise ConstraintError(outcome.reason, param=param, pointer=outcome.pointer)

    def _check(self, constraint: Constraint, options: ConstraintOptions, tenant: str) -> dict[str, Any]:
        compiled = None
        try:
            compiled = fingerprint(constraint, self._config.max_constraint_size).constraint
            report = verdict(self.prepare(compiled, options, tenant).result())
        except ConstraintError as error:
            report = verdict(error)
            if compiled is None or error.code != ConstraintError.default_code:  # past a limit, or no backend
                return report | {"remarks": [], "backends": []}
        policy = settle(options, self._config, self._context.registry)
        task = partial(remark_entries, constraint=constraint)
        remarks = self._pool.run(task, Deadline(self._config.compile_timeout))
        return report | {
            "remarks": None if isinstance(remarks, Refusal) else remarks,
            "backends": list(self._survey(compiled, policy)),
        }

    def _survey(self, constraint: Constraint, policy: Policy) -> Iterator[dict[str, Any]]:
        deadline, names = Deadline(self._config.compile_timeout), list(self._context.options)
        for done, name in enumerate(names):
            task = partial(survey, backend=name, constraint=constraint, policy=policy)
            outcome = self._pool.run(task, deadline, share=1 / (len(names) - done))
            if isinstance(outcome, Refusal) and outcome.everywhere:
                return
            yield backend_entry(name, outcome, text_checks=policy.text_checks)

    def _warm_up(self) -> Callable[[CompileContext], object] | None:
        """Make a small task that loads the first choice's library, and no other."""
        if not self._context.options:
            return None
        policy, sample = self._sample()
        return partial(attempt, backend=policy.backends[0], constraint=sample, policy=policy)

    def _warm_server(self) -> None:
        policy, sample = self._sample()
        self._entry(sample, policy, 0)

    def _sample(self) -> tuple[Policy, Constraint]:
        policy = settle(ConstraintOptions(disable_fallback=True), self._config, self._context.registry)
        abilities = self._context.registry.backend(policy.backends[0]).description.abilities
        return policy, JsonSchema(_WARM_UP_SCHEMA) if "json_schema" in abilities else Regex("a")


def _settle(future: Future[T], work: Callable[[], T]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        result = work()
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


def _in_thread(work: Callable[[], T]) -> Future[T]:
    """A thread each, since most only wait for a worker, and a fixed few would fill up with slow ones."""
    future: Future[T] = Future()
    thread = threading.Thread(target=_settle, args=(future, work), name="compile", daemon=True)
    with large_stacks():
        thread.start()
    return future
