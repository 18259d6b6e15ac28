"""What each backend reports, and where."""

import pytest

from socore.backend import Concat, FreeText, Grammar, JsonSchema, StructuralTag, subschemas

STRING = {"type": "string"}


def places(backend, schema):
    return [(finding.feature, finding.pointer) for finding in backend.findings(JsonSchema(schema))]


def test_the_walker_follows_only_keywords_that_hold_schemas():
    schema = {
        "properties": {"items": {"enum": [{"not": {}}]}, "a/b~": {"prefixItems": [True, {}]}},
        "$defs": {"x": {"not": {}}},
    }
    assert [pointer for pointer, _ in subschemas(schema)] == [
        *("", "/properties/items", "/properties/a~1b~0", "/properties/a~1b~0/prefixItems/1"),
        *("/$defs/x", "/$defs/x/not"),
    ]


def test_a_property_named_like_a_keyword_is_no_keyword(load, name):
    assert places(load(name), {"type": "object", "properties": {"not": STRING, "uniqueItems": STRING}}) == []


def test_a_keyword_is_found_in_a_subschema_with_no_type(load, name):
    schema = {"$ref": "#/$defs/a", "$defs": {"a": {"items": {"uniqueItems": True}}}}
    assert places(load(name), schema) == [("uniqueItems", "/$defs/a/items/uniqueItems")]


def test_a_schema_cannot_set_a_librarys_options(load, name):
    assert places(load(name), STRING | {"x-guidance": {"lenient": True}}) == [("x-guidance", "/x-guidance")]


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
def test_guidance_finds_the_one_place_that_its_library_cannot_take(load, keyword, subschema):
    fine = {"multipleOf": 2, "pattern": "^(a)$", "patternProperties": {"^(a)$": STRING}, "maxProperties": 2}
    schema = {"type": "array", "prefixItems": [fine, subschema]}
    assert places(load("guidance"), schema) == [(keyword, f"/prefixItems/1/{keyword}")]


def test_guidance_reports_free_text_that_would_swallow_json(load):
    (finding,) = load("guidance").findings(Concat((FreeText(), JsonSchema(STRING))))
    assert finding.feature == "compose"


@pytest.mark.parametrize("name", ["guidance", "xgrammar"])
@pytest.mark.parametrize(
    "source",
    [
        "start: a\na[temperature=2]: /x+/",
        "start: %json {} <|end|>",
        'start: %json {"x-guidance": {"lenient": true}}',
    ],
)
def test_lark_extensions_that_would_not_be_honoured_are_reported(load, name, source):
    assert [finding.feature for finding in load(name).findings(Grammar(source, "lark"))] == ["lark"]


@pytest.mark.parametrize("name", ["guidance", "xgrammar"])
def test_the_same_words_inside_lark_text_are_text(load, name):
    grammar = Grammar('start: "<b>" /stop=<i>/ // <note>', "lark")
    assert load(name).admitted(grammar, ["<b>stop=<i>"]) == ["<b>stop=<i>"]


def test_xgrammar_reports_what_its_own_converter_would_ignore_in_a_tag(load):
    def tag(value):
        schema = {"type": "object", "properties": {"n": value}, "required": ["n"]}
        return StructuralTag({"type": "json_schema", "style": "qwen_xml", "json_schema": schema})

    backend, texts = load("xgrammar"), ["<parameter=n>1</parameter>", "<parameter=n>x</parameter>"]
    assert backend.admitted(tag({"type": "integer"}), texts) == texts[:1]
    finding, _ = backend.findings(tag({"allOf": [{"type": "integer"}, {"minimum": 1}]}))
    assert "/properties/n/allOf" in finding.reason
