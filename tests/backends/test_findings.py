"""What each backend reports, and where."""

import pytest

from socore.backend import Grammar, subschemas
from tests.backends.installed import Backend

STRING = {"type": "string"}


def test_the_walker_follows_only_keywords_that_hold_schemas():
    schema = {
        "properties": {"items": {"enum": [{"not": {}}]}, "a/b~": {"prefixItems": [True, {}]}},
        "$defs": {"x": {"not": {}}},
    }
    assert [pointer for pointer, _ in subschemas(schema)] == [
        *("", "/properties/items", "/properties/a~1b~0", "/properties/a~1b~0/prefixItems/1"),
        *("/$defs/x", "/$defs/x/not"),
    ]


def test_a_property_named_like_a_keyword_is_no_keyword(name):
    schema = {"type": "object", "properties": {"not": STRING, "uniqueItems": STRING}}
    assert Backend(name).places(schema) == []


def test_a_keyword_is_found_in_a_subschema_with_no_type(name):
    schema = {"$ref": "#/$defs/a", "$defs": {"a": {"items": {"uniqueItems": True}}}}
    assert Backend(name).places(schema) == [("uniqueItems", "/$defs/a/items/uniqueItems")]


def test_a_schema_cannot_set_a_librarys_options(name):
    assert Backend(name).places(STRING | {"x-guidance": {"lenient": True}}) == [("x-guidance", "/x-guidance")]


@pytest.mark.parametrize("name", ["guidance", "xgrammar"])
@pytest.mark.parametrize(
    "source",
    [
        "start: a\na[temperature=2]: /x+/",
        "start: %json {} <|end|>",
        'start: %json {"x-guidance": {"lenient": true}}',
    ],
)
def test_lark_extensions_that_would_not_be_honoured_are_reported(name, source):
    assert [finding.feature for finding in Backend(name).findings(Grammar(source, "lark"))] == ["lark"]


@pytest.mark.parametrize("name", ["guidance", "xgrammar"])
def test_the_same_words_inside_lark_text_are_text(name):
    grammar = Grammar('start: "<b>" /stop=<i>/ // <note>', "lark")
    assert Backend(name).admitted(grammar, ["<b>stop=<i>"]) == ["<b>stop=<i>"]
