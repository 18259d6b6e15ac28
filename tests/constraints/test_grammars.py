import pytest

from socore._constraints.analysis.grammar import grammar_syntax
from socore._constraints.decoding.guide import Guide
from socore._errors import ConstraintError
from socore.backend import Grammar
from tests.constraints.compiling import prepare


@pytest.mark.parametrize(
    ("source", "syntax"),
    [
        ('root ::= hour ":" hour', "gbnf"),
        ('# note: a comment\nroot ::= "a"', "gbnf"),
        ('start: "::=" word\nword: /a::=b/', "lark"),
        ("// a ::= b\n%import common.INT\n?start : INT", "lark"),
    ],
)
def test_a_grammars_language_is_told_by_its_first_rule(source, syntax):
    assert grammar_syntax(source) == syntax


@pytest.mark.parametrize(
    "source",
    [
        '\ufeffroot ::= "a"\r\n  | "b.2:"\r\n',
        '\ufeffstart: "a"\r\n  | "b.2:"\r\n',
        '?start.1: "a" | B\n  B.-2 : "b.2:"',
    ],
)
def test_a_bom_crlf_and_lark_priorities_change_nothing(compiler, vocabulary, source):
    guide = Guide(prepare(compiler, Grammar(source, grammar_syntax(source))))
    assert all(map(guide.advance, vocabulary.encode("b.2:"))) and guide.complete()


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('root ::= "a" root? (root root)* root{0,3} ("b" root | )', "aaba"),
        ('root ::= root "+" n\n  | n\nn ::= "n" [n] .\nunused ::= unused', "nn\n+nné"),
        ("root ::= " + "(" * 5000 + r'[+-] [^\]a-c-]{2} "\"\x41"' + ")" * 5000, '-d^"A'),
    ],
    ids=["optional recursion", "left recursion", "deep groups"],
)
@pytest.mark.parametrize("backend", ["guidance", "xgrammar"])
def test_gbnf_is_served(compiler, vocabulary, source, text, backend):
    prepared = prepare(compiler, Grammar(source, "gbnf"), backend=backend, disable_fallback=True)
    guide = Guide(prepared)
    assert all(map(guide.advance, vocabulary.encode(text))) and guide.complete()


def test_xgrammars_own_ebnf_goes_to_it(compiler):
    prepared = prepare(compiler, Grammar('root ::= "a" Regex("b+")', "gbnf"))
    assert prepared.backend == "xgrammar"
    assert "'Regex(', on line 1, column 14" in prepared.fallback_reason


def test_a_rule_that_cannot_finish_is_refused_by_name(compiler):
    with pytest.raises(ConstraintError, match="'more' can never finish"):
        prepare(compiler, Grammar('root ::= [xy] more\nmore ::= "a" more', "gbnf"))
