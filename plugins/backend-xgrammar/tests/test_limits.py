"""What the backend reports, refuses or works around where its library falls short."""

from itertools import product

import pytest
import xgrammar

from socore.backend import Grammar, JsonSchema, Regex, StructuralTag, Vocabulary
from socore_xgrammar._matcher import XGrammar
from tests.backends.installed import Backend

LIST = JsonSchema({"type": "array", "items": {"type": "null"}})


def test_xgrammar_reports_what_its_own_converter_would_ignore_in_a_tag():
    def tag(value):
        schema = {"type": "object", "properties": {"n": value}, "required": ["n"]}
        return StructuralTag({"type": "json_schema", "style": "qwen_xml", "json_schema": schema})

    backend, texts = Backend("xgrammar"), ["<parameter=n>1</parameter>", "<parameter=n>x</parameter>"]
    assert backend.admitted(tag({"type": "integer"}), texts) == texts[:1]
    finding, _ = backend.findings(tag({"allOf": [{"type": "integer"}, {"minimum": 1}]}))
    assert "/properties/n/allOf" in finding.reason


@pytest.mark.parametrize(
    "constraint",
    [
        Regex("[xy]((a{100}){100}){100}"),
        Grammar('root ::= [xy] loop\nloop ::= Regex("a") loop', "gbnf"),
        Grammar('root ::= [xy] (("a"{100}){100}){100}', "gbnf"),
        Grammar('start: /[xy]/ (("a"~100)~100)~100', "lark"),
    ],
)
def test_xgrammar_does_not_follow_forced_text_that_may_have_no_end(constraint):
    backend = Backend("xgrammar")
    compiled = backend.compile(constraint)
    loaded = backend.plugin.call(
        "deserialize", data=compiled.serialize(), vocabulary=backend.vocabulary, options=backend.options
    )
    for matcher in (compiled.matcher(), loaded.matcher()):
        assert matcher.accept(ord("x")) and not matcher.forced_tokens()
        assert matcher.accept(ord("a"))


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (StructuralTag({"type": "poem"}), "^Invalid structural tag error: .* poem$"),
        (Grammar("root ::= Regex(é)", "gbnf"), "^EBNF lexer error at line 1"),
    ],
)
def test_xgrammars_errors_come_without_their_cpp_source(constraint, message):
    with pytest.raises(ValueError, match=message):
        Backend("xgrammar").compile(constraint)


def test_xgrammar_does_not_serialise_what_it_compiles_lazily():
    lazy = Backend("xgrammar", enable_dynamic_compilation=True, cache_limit_bytes=0, max_threads=2)
    assert lazy.compile(LIST).serialize() is None
    assert lazy.admitted(LIST, ["[null]", "[1]"]) == ["[null]"]
    assert Backend("xgrammar").compile(LIST).serialize()


def test_forced_text_is_found_without_trying_every_token_that_it_could_merge_into(monkeypatch):
    words = [b"a" + bytes(pair) for pair in product(b"bcdefghij", repeat=2)]
    tokens = (*(bytes([byte]) for byte in range(256)), *words, b"")
    end, tried = len(tokens) - 1, []
    vocabulary = Vocabulary(tokens, frozenset({end}), (end,), lambda text: list(text.encode()))
    options = Backend("xgrammar").options
    accept = xgrammar.GrammarMatcher.accept_token
    monkeypatch.setattr(
        xgrammar.GrammarMatcher, "accept_token", lambda *args: tried.append(0) or accept(*args)
    )
    for pattern, forced in (("xa[01]", b"xa"), ("xa(0|jj)", b"x")):
        assert XGrammar.compile(Regex(pattern), vocabulary, options).matcher().forced_tokens() == list(forced)
    assert len(tried) < 10
