import pytest

from socore._constraints.analysis.endless import endless_rules
from socore._constraints.analysis.grammars import grammar_syntax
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
    guide = Guide(prepare(compiler, Grammar(source, grammar_syntax(source))), vocabulary)
    assert all(map(guide.advance, vocabulary.encode("b.2:"))) and guide.complete()


@pytest.mark.parametrize(
    ("source", "endless"),
    [
        ('root ::= "a" root', ["root"]),
        ('root ::= "a" | list\nlist ::= "b" (list | "," list+){1,2} # | "c"', ["list"]),
        ("root ::= [|] a\na ::= b{10}\nb ::= a", ["root", "a", "b"]),
        ('root ::= "a" root? (root root)* root{0,3} ("b" root | )', []),
        ('root ::= root "+" n\n  | n\nn ::= "n" [n] .\nunused ::= unused', []),
        ("root ::= * absent ) (", []),
    ],
)
def test_gbnf_rules_that_cannot_finish_are_found(source, endless):
    assert endless_rules(source) == endless


def test_a_rule_that_cannot_finish_is_refused_by_name(compiler):
    with pytest.raises(ConstraintError, match="'more' can never finish"):
        prepare(compiler, Grammar('root ::= [xy] more\nmore ::= "a" more', "gbnf"))
