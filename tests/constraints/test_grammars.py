import pytest

from socore._constraints.analysis.grammar import grammar_syntax
from socore._constraints.decoding.guide import Guide
from socore._errors import ConstraintError
from socore.backend import Grammar, read_grammar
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
    ("source", "message"),
    [
        ('root ::= "a" root', "'root' can never finish"),
        ('root ::= "a" | list\nlist ::= "b" (list | "," list+){1,2} # | "c"', "'list' can never.* line 2"),
        ("root ::= [|] a\na ::= b{10}\nb ::= a", "'b' can never finish"),
        ('root ::= a\na ::= "x" ("y" | "z"', r"unclosed '\(' on line 2, column 11, in the rule 'a': a ::= "),
        ('root ::= "a"\n  | "b")', r"unmatched '\)' on line 2, column 8, in the rule 'root'"),
        ('root ::= "a', "unclosed '\"' on line 1, column 10"),
        ("root ::= [a-", r"unclosed '\[' on line 1, column 10"),
        ("root ::= [0z-a]", "backward range 'z-a' on line 1, column 12"),
        (r'root ::= "a\q"', r"unknown escape \\q on line 1, column 12"),
        (r'root ::= "\ud800"', "surrogate"),
        ("root ::= * a", r"nothing for '\*' to repeat on line 1, column 10"),
        ('root ::= "a"{3,2}', "out of order.* column 13"),
        ("root ::= absent", "undefined name 'absent' on line 1, column 10"),
        ('root ::= "a"\nroot ::= "b"', "second definition on line 2"),
        ('begin ::= "a"', "no rule 'root'"),
        ('"a"\nroot ::= "a"', "where `name ::=` should be on line 1"),
    ],
)
def test_a_mistake_is_reported_at_its_place(source, message):
    with pytest.raises(ValueError, match=message):
        read_grammar(Grammar(source, grammar_syntax(source)))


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
