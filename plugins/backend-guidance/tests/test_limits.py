"""What the backend reports, refuses or works around where its library falls short."""

import pytest

from socore.backend import Concat, FreeText, Grammar, JsonSchema, Regex
from tests.backends.installed import Backend

STRING = {"type": "string"}


@pytest.mark.parametrize(
    ("keyword", "subschema"),
    [
        ("multipleOf", {"type": "number", "multipleOf": 0.07}),
        ("multipleOf", {"type": "integer", "multipleOf": 123456789}),
        ("maxLength", STRING | {"pattern": "^(([^ ]+ ){0,49}[^ ]+)$", "maxLength": 500}),
        ("pattern", STRING | {"pattern": "^((?=a)a)$"}),
        ("patternProperties", {"type": "object", "patternProperties": {"^(a+)$": STRING, "^(aa)$": STRING}}),
        ("maxProperties", {"type": "object", "properties": dict.fromkeys("abc", STRING), "maxProperties": 2}),
        ("enum", {"type": "integer", "enum": [10**30 + 1]}),
    ],
)
def test_guidance_finds_the_one_place_that_its_library_cannot_take(keyword, subschema):
    fine = {"multipleOf": 2, "pattern": "^(a)$", "patternProperties": {"^(a)$": STRING}, "maxProperties": 2}
    schema = {"type": "array", "prefixItems": [fine, subschema]}
    assert Backend("guidance").places(schema) == [(keyword, f"/prefixItems/1/{keyword}")]


def test_guidance_reports_free_text_that_would_swallow_json():
    (finding,) = Backend("guidance").findings(Concat((FreeText(), JsonSchema(STRING))))
    assert finding.feature == "compose"


def optional_properties(count):
    properties = {f"p{index}": {"type": "null"} for index in range(count)}
    return JsonSchema({"type": "object", "properties": properties, "additionalProperties": False})


def test_guidance_takes_more_optional_properties_than_its_library_does_by_default():
    texts = ['{"p1": null, "p699": null}']
    assert Backend("guidance").admitted(optional_properties(700), texts) == texts
    with pytest.raises((RuntimeError, ValueError), match="items"):
        Backend("guidance", max_items_in_row=2000).admitted(optional_properties(700), texts)


def test_guidance_raises_in_mid_reply_and_serves_the_next_one():
    backend = Backend("guidance", max_lexer_states=200, precompute_large_lexemes=False)
    grammar = backend.compile(Regex("[ab]{1,5000}"))
    matcher = grammar.matcher()
    with pytest.raises(RuntimeError, match="too many states"):
        for _ in range(5000):
            assert ord("a") in backend.allowed(matcher)
            matcher.accept(ord("a"))
    fresh = grammar.matcher()
    assert fresh.accept(ord("a")) and ord("b") in backend.allowed(fresh)


def test_a_stray_character_in_gbnf_is_refused_with_its_line():
    with pytest.raises(ValueError, match="'@' on line 2"):
        Backend("guidance").compile(Grammar('root ::= "a"\n  @', "gbnf"))
