import pytest

from socore.backend import Grammar, read_grammar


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
        read_grammar(Grammar(source, "gbnf"))
