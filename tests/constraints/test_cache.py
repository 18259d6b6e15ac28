from contextlib import closing

import pytest
from attrs import evolve

from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.compiler import Compiler
from socore._constraints.compiling.fingerprint import MAX_DEPTH
from socore._errors import ConstraintError
from socore._plugins.registry import Registry
from socore.backend import JsonSchema, Literal, Regex, Repeat
from tests.constraints.compiling import INTEGER, PATIENCE, STRING, array, compiler_of, prepare, record
from tests.constraints.stand_ins import BYTES, StandIn, compiles


@pytest.fixture(scope="module")
def diary(tmp_path_factory):
    return tmp_path_factory.mktemp("cache") / "diary"


@pytest.fixture(scope="module")
def events():
    return []


@pytest.fixture(scope="module")
def small(diary, events):
    backends = {"only": StandIn(faults=("delay", "raise"), diary=diary)}
    with compiler_of(
        backends, events.append, compile_cache_size=2 << 20, max_constraint_size=50_000
    ) as compiler:
        yield compiler


def test_a_second_request_is_answered_at_once_whatever_field_it_came_in(small, events):
    first = prepare(small, JsonSchema(record(a=STRING), param="response_format"))
    second = small.prepare(JsonSchema(record(a=STRING), param="guided_json"))
    assert second.done()
    assert second.result() is first
    assert [(event.backend, event.outcome) for event in events[-2:]] == [
        ("only", "compiled"),
        ("only", "cached"),
    ]


def test_the_order_of_properties_is_part_of_the_key(small):
    for names, other in ("ab", "ba"), ("ba", "ab"):
        grammar = prepare(small, record(["a", "b"], **dict.fromkeys(names, INTEGER))).grammar
        assert all(map(grammar.matcher().accept, f'{{"{names[0]}"'.encode()))
        assert not all(map(grammar.matcher().accept, f'{{"{other[0]}"'.encode()))


def test_values_that_python_takes_for_equal_are_kept_apart(small):
    assert prepare(small, {"const": 1}).grammar.matcher().accept(ord("1"))
    assert prepare(small, {"const": True}).grammar.matcher().accept(ord("t"))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"disable_any_whitespace": True}, '{\n"a"'),
        ({"whitespace_pattern": " ?"}, '{\n"a"'),
        ({"disable_additional_properties": False}, '{"a": 1, "z"'),
    ],
)
def test_options_are_part_of_the_key(small, options, text):
    usual, changed = (prepare(small, record(a=INTEGER), **one).grammar for one in ({}, options))
    assert all(map(usual.matcher().accept, text.encode())) != all(
        map(changed.matcher().accept, text.encode())
    )


def test_identical_compiles_are_shared_and_survive_a_cancelled_waiter(small, diary):
    first, *others = (small.prepare(Regex("delay")) for _ in range(5))
    assert first.cancel()
    assert len({id(future.result(PATIENCE)) for future in others}) == 1
    assert len(compiles(diary, "delay")) == 2  # the trial, and the server's own


def test_a_refusal_is_cached(small, diary, events):
    for _ in range(2):
        with pytest.raises(ConstraintError, match="out of ideas"):
            prepare(small, Regex("raise"))
    assert len(compiles(diary, "raise")) == 1
    assert [event.outcome for event in events[-2:]] == ["refused", "refused"]


def test_the_cache_is_bounded_in_bytes_and_keeps_what_is_in_use(small):
    kept, dropped = prepare(small, Regex("kept")), prepare(small, Regex("dropped"))
    for n in range(40):
        prepare(small, Regex(f"filler{n}"))
        assert prepare(small, Regex("kept")) is kept
    assert prepare(small, Regex("dropped")) is not dropped


def test_a_grammar_larger_than_the_cache_is_served_without_emptying_it(small):
    kept, large = prepare(small, Regex("kept")), Literal("x" * 40_000)
    assert prepare(small, large) is not prepare(small, large)
    assert prepare(small, Regex("kept")) is kept


def nested(depth, wrap, inner):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


@pytest.mark.parametrize(
    ("constraint", "limit"),
    [
        (Literal("x" * 50_001), "max_constraint_size is 50000"),
        (JsonSchema(nested(MAX_DEPTH, array, STRING)), "nesting limit"),
        (JsonSchema(nested(5000, lambda one: {"not": one}, {})), "nesting limit"),
        (nested(MAX_DEPTH, Repeat, Literal("a")), "nesting limit"),
    ],
    ids=["size", "deep", "far too deep", "deep tree"],
)
def test_input_past_a_limit_never_reaches_a_worker(small, constraint, limit):
    future = small.prepare(constraint)
    assert future.done()
    assert limit in future.exception().message


def test_brackets_in_a_string_are_not_nesting(small):
    assert prepare(small, {"const": '\\"' + "[" * 1000}).backend == "only"


def test_a_grammar_that_is_worn_out_is_compiled_afresh(small):
    first = prepare(small, record(worn=STRING))
    first.grammar.worn_out = True
    second = prepare(small, record(worn=STRING))
    assert second is not first and prepare(small, record(worn=STRING)) is second


@pytest.mark.slow
def test_the_cache_holds_a_dozen_of_xgrammars_grammars_for_a_large_vocabulary():
    """Most of such a grammar is lists of the tokens that begin with a space."""
    pytest.importorskip("xgrammar")
    tokens = (*BYTES.tokens, *(b" %d" % number for number in range(45_000)))
    vocabulary, outcomes = evolve(BYTES, tokens=tokens), []
    config = StructuredOutputsConfig(backend="xgrammar")
    with closing(Compiler(Registry.discover(), config, vocabulary, outcomes.append)) as compiler:
        for index in [*range(12), 0]:
            prepare(compiler, record(**{f"key{index}": STRING}))
    assert (outcomes[-1].backend, outcomes[-1].outcome) == ("xgrammar", "cached")
