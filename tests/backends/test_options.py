"""Each backend's options take effect."""

import json

import pytest

from socore.backend import JsonSchema
from tests.backends.installed import Backend
from tests.support import ROOT

LIST = JsonSchema({"type": "array", "items": {"type": "null"}})
NESTED = JsonSchema({"$ref": "#/$defs/a", "$defs": {"a": {"type": "array", "items": {"$ref": "#/$defs/a"}}}})
BLANKS = ["[" + " " * count + "]" for count in range(5)]
NULLS = [json.dumps([None] * count) for count in range(30)]


@pytest.mark.parametrize(
    ("name", "options", "constraint", "texts", "count"),
    [
        ("guidance", {"unicode_escapes": False}, JsonSchema({"type": "string"}), ['"é"', r'"\u00e9"'], 1),
        ("outlines", {"max_whitespace": 2}, LIST, BLANKS, 3),
        ("outlines", {"max_recursion_depth": 1}, NESTED, ["[]", "[[]]", "[[[]]]"], 2),
        ("lm-format-enforcer", {"max_consecutive_whitespaces": 2}, LIST, BLANKS, 3),
        ("lm-format-enforcer", {"max_json_array_length": 3}, LIST, NULLS, 4),
    ],
)
def test_an_option_narrows_what_is_written(name, options, constraint, texts, count):
    assert Backend(name).admitted(constraint, texts) == texts
    assert Backend(name, **options).admitted(constraint, texts) == texts[:count]


def test_its_readme_lists_every_option(name):
    page = (ROOT / f"plugins/backend-{name}/README.md").read_text()
    for option, about in Backend(name).plugin.options_schema["properties"].items():
        assert f"| `{option}` | `{json.dumps(about['default'])}` | {about['description']} |" in page
