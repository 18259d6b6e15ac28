"""A grammar has the same language on every backend and in the second check, and it is Lark's own."""

import itertools
import random

import lark
import numpy as np
import pytest

from socore._constraints.analysis.grammar import grammar_syntax
from socore._constraints.decoding.bitmask import has
from socore._constraints.decoding.guide import Guide
from socore._errors import ConstraintError, GenerationError
from socore.backend import Concat, Grammar, JsonSchema, Literal, Repeat
from tests.constraints.compiling import Inspecting, first_fault, prepare

pytestmark = pytest.mark.slow

both_backends = pytest.mark.parametrize("backend", ["guidance", "xgrammar"])


def served(compiler, source, backend):
    prepared = prepare(compiler, Grammar(source, grammar_syntax(source)), backend=backend)
    assert prepared.backend == backend, prepared.fallback_reason
    return prepared


def finishes(prepared, tokens):
    guide, row = Guide(prepared), np.empty(prepared.vocabulary.mask_words, np.int32)
    for token in tokens:
        guide.fill_mask(row)
        if not (has(row, token) and guide.advance(token)) or guide.fault:
            return False
    return guide.complete() and not guide.finish()


@both_backends
@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        (
            'start: CNAME " " ("IS" | "IS NOT") " NULL"\n%import common.CNAME',
            ["a IS NULL", "a IS NOT NULL"],
            [],
        ),
        ('start: WORD "s"\nWORD: /[a-z]+/', ["cats"], ["cat", "s"]),
        ('start: "(" start ")" | W "s"\nW: /[a-z]+/', ["((cats))"], ["(cats"]),
        (r"start: C" + "\n" + r'C: "/*" /([^*]|\*(?!\/))*/ "*/"', ["/* a * b */", "/***/"], ["/* a */ */"]),
        (r'start: /".*?(?<!\\)"/', [r'"a\"b"'], ['"a"b"']),
        (r"start: /[a-z]+(?=!)/ /[!?]/", ["ab!"], ["ab?"]),
        (r"start: /(?!if\b)[a-z]+/", ["iffy", "x"], ["if"]),
        (
            'start: "[" _joined{INT, ","} "]"\n_joined{x, s}: x (s x)*\n%import common (INT, WS)\n%ignore WS',
            ["[1, 22 ,3]", " [1] "],
            ["[1 2]", "[]"],
        ),
        ('start: "select"i ("a".."c")~2..3 [/\\w/]', ["SeLectab", "selectabcé"], ["selecta"]),
        ('start: x\nx: "a"\n%extend x: "b"\n', ["a", "b"], ["ab"]),
    ],
)
def test_lark_means_what_it_says(compiler, vocabulary, backend, source, good, bad):
    prepared = served(compiler, source, backend)
    assert [text for text in good + bad if finishes(prepared, vocabulary.encode(text))] == good


def random_grammar(rng):
    def part(depth):
        if depth and rng.random() < 0.4:
            return f"({body(depth - 1)}){rng.choice(['', '?', '+'])}"
        return rng.choice(['"a"', '"ab"', '"b"', '"ba"', "A", "B", "x"])

    def body(depth):
        return " | ".join(
            " ".join(part(depth) for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2))
        )

    return f'start: {body(1)}\nx: "b" | {body(1)}\nA: /a+/\nB: /[ab]b?/\n'


@pytest.mark.parametrize("seed", range(20))
def test_random_grammars_agree_with_lark(compiler, vocabulary, seed):
    source = random_grammar(random.Random(seed))
    judge = lark.Lark(source, lexer="dynamic_complete", ambiguity="forest")
    backends = [served(compiler, source, backend) for backend in ("guidance", "xgrammar")]
    for text in ("".join(each) for size in range(1, 6) for each in itertools.product("ab", repeat=size)):
        try:
            valid = bool(judge.parse(text))
        except lark.LarkError:
            valid = False
        assert (first_fault(Inspecting(backends[0]), text) is None) == valid, (source, text)
        for prepared in backends:
            guide = Guide(prepared)
            assert (all(map(guide.step, vocabulary.encode(text))) and guide.complete()) == valid, (
                source,
                text,
            )


@both_backends
def test_gbnf_names_tokens(compiler, vocabulary, backend):
    [stop], start = vocabulary.encode("."), vocabulary.tokens.index(b"<|im_start|>")
    yes = vocabulary.encode("yes")
    assert finishes(served(compiler, f'root ::= ("yes" | "no") <[{stop}]>', backend), [*yes, stop])
    until = served(compiler, 'root ::= !<|im_start|>* <|im_start|> "yes"', backend)
    assert finishes(until, [*vocabulary.encode("any text."), start, *yes])
    assert not finishes(until, [start, start, *yes])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("root ::= <no-such-token>", "not one of the model's tokens"),
        ("root ::= <|im_end|>", "the end token"),
        ('start: ("a" | "b"', r"unclosed '\(' on line 1, column 8, in the rule 'start'"),
        ('start: "a" start', "'start' can never finish"),
        ("start: /(a/", "a regex that does not parse"),
        (r"start: /(a)\1/", "a back-reference"),
        ('start: t{"a"}\nt{x}: x t{t{x}}', "uses of templates"),
    ],
)
def test_a_mistake_is_refused_at_its_place(compiler, source, message):
    with pytest.raises(ConstraintError, match=message):
        prepare(compiler, Grammar(source, grammar_syntax(source)))


def test_the_second_check_finds_what_a_backend_should_not_have_let_through(compiler):
    prepared = prepare(compiler, Grammar('root ::= "(" root ")" | "a"', "gbnf"))
    assert first_fault(Inspecting(prepared), "((a))") is None
    assert first_fault(Inspecting(prepared), "((b))").start == 2
    assert first_fault(Inspecting(prepared), "((a)") is not None


AMBIGUOUS = Grammar('root ::= root root | "a"', "gbnf")


def test_the_second_check_says_when_it_ran_out_of_steps(compiler):
    inspector = Inspecting(prepare(compiler, Concat((AMBIGUOUS, Literal("!")))))
    assert first_fault(inspector, "a" * 3000 + "!") is None
    assert inspector.unchecked
    inspector.rewind(5)
    assert first_fault(inspector, "!") is None
    assert not inspector.unchecked


def test_running_out_of_steps_is_refused_where_the_backend_does_not_enforce_everything(compiler):
    unique = JsonSchema({"type": "array", "uniqueItems": True})
    prepared = prepare(compiler, Concat((AMBIGUOUS, Repeat(unique, 0, 1))))
    assert first_fault(Inspecting(prepared), "aaa[1,1]").keyword == "uniqueItems"
    with pytest.raises(GenerationError, match="too ambiguous"):
        first_fault(Inspecting(prepared), "a" * 3000 + "[1,1]")
