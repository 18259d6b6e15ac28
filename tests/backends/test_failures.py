"""A library's failure is an exception with a reason, never an end token."""

import subprocess
import sys

import pytest

from socore.backend import Grammar, Regex
from tests.backends.installed import Backend

BILLION = Regex("((a{1000}){1000}){1000}")


@pytest.mark.parametrize(("name", "reason"), [("guidance", "dictates"), ("outlines", "max_states")])
def test_a_billion_fold_repeat_is_refused_when_compiling(name, reason):
    with pytest.raises((RuntimeError, ValueError), match=reason):
        Backend(name).compile(BILLION)


@pytest.mark.parametrize("name", ["guidance", "xgrammar"])
@pytest.mark.parametrize(
    ("grammar", "named"),
    [(Grammar("root ::= absent", "gbnf"), "absent"), (Grammar("start: absent", "lark"), "absent")],
)
def test_a_broken_grammar_is_refused_with_the_cause(name, grammar, named):
    with pytest.raises(ValueError, match=named):
        Backend(name).compile(grammar)


def test_entry_modules_import_no_library():
    script = (
        "import sys, socore_guidance, socore_xgrammar, socore_outlines, socore_lmfe;"
        "print(sys.modules.keys() & {'llguidance', 'xgrammar', 'outlines_core', 'lmformatenforcer', 'torch'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
