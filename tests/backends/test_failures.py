"""A library's failure is an exception with a reason, never an end token."""

import subprocess
import sys

import pytest

from socore.backend import Grammar, JsonSchema, Regex, StructuralTag

BILLION = Regex("((a{1000}){1000}){1000}")


def optional_properties(count):
    properties = {f"p{index}": {"type": "null"} for index in range(count)}
    return JsonSchema({"type": "object", "properties": properties, "additionalProperties": False})


def test_guidance_takes_more_optional_properties_than_its_library_does_by_default(load):
    texts = ['{"p1": null, "p699": null}']
    assert load("guidance").admitted(optional_properties(700), texts) == texts
    with pytest.raises((RuntimeError, ValueError), match="items"):
        load("guidance", max_items_in_row=2000).admitted(optional_properties(700), texts)


def test_guidance_raises_in_mid_reply_and_serves_the_next_one(load):
    backend = load("guidance", max_lexer_states=200, precompute_large_lexemes=False)
    grammar = backend.compile(Regex("[ab]{1,5000}"))
    matcher = grammar.matcher()
    with pytest.raises(RuntimeError, match="too many states"):
        for _ in range(5000):
            assert ord("a") in backend.allowed(matcher)
            matcher.accept(ord("a"))
    fresh = grammar.matcher()
    assert fresh.accept(ord("a")) and ord("b") in backend.allowed(fresh)


@pytest.mark.parametrize(("name", "reason"), [("guidance", "dictates"), ("outlines", "max_states")])
def test_a_billion_fold_repeat_is_refused_when_compiling(load, name, reason):
    with pytest.raises((RuntimeError, ValueError), match=reason):
        load(name).compile(BILLION)


@pytest.mark.parametrize(
    "constraint",
    [
        Regex("[xy]((a{100}){100}){100}"),
        Grammar('root ::= [xy] loop\nloop ::= Regex("a") loop', "gbnf"),
        Grammar('root ::= [xy] (("a"{100}){100}){100}', "gbnf"),
        Grammar('start: /[xy]/ (("a"~100)~100)~100', "lark"),
    ],
)
def test_xgrammar_does_not_follow_forced_text_that_may_have_no_end(load, constraint):
    backend = load("xgrammar")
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
def test_xgrammars_errors_come_without_their_cpp_source(load, constraint, message):
    with pytest.raises(ValueError, match=message):
        load("xgrammar").compile(constraint)


def test_outlines_refuses_deep_arrays_before_it_runs_out_of_memory(load):
    schema = {"type": "null"}
    for _ in range(25):
        schema = {"type": "array", "items": schema}
    with pytest.raises(ValueError, match="max_states"):
        load("outlines").compile(JsonSchema(schema))


def test_the_enforcer_raises_where_its_library_would_allow_only_the_end(load, monkeypatch):
    backend = load("lm-format-enforcer")
    matcher = backend.compile(Regex("ab+")).matcher()
    assert matcher.accept(ord("a"))
    monkeypatch.setattr("socore_lmfe._parser.Parser.add_character", lambda *_: 1 / 0)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    with pytest.raises(RuntimeError, match="failed"):
        backend.allowed(matcher)


@pytest.mark.parametrize("name", ["guidance", "xgrammar"])
@pytest.mark.parametrize(
    ("grammar", "named"),
    [(Grammar("root ::= absent", "gbnf"), "absent"), (Grammar("start: absent", "lark"), "absent")],
)
def test_a_broken_grammar_is_refused_with_the_cause(load, name, grammar, named):
    with pytest.raises(ValueError, match=named):
        load(name).compile(grammar)


def test_a_stray_character_in_gbnf_is_refused_with_its_line(load):
    with pytest.raises(ValueError, match="'@' on line 2"):
        load("guidance").compile(Grammar('root ::= "a"\n  @', "gbnf"))


def test_entry_modules_import_no_library():
    script = (
        "import sys, socore_guidance, socore_xgrammar, socore_outlines, socore_lmfe;"
        "print(sys.modules.keys() & {'llguidance', 'xgrammar', 'outlines_core', 'lmformatenforcer', 'torch'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
