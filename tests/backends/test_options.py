"""Each backend's options take effect."""

import json

import pytest

from socore.backend import JsonSchema, Regex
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
def test_an_option_narrows_what_is_written(load, name, options, constraint, texts, count):
    assert load(name).admitted(constraint, texts) == texts
    assert load(name, **options).admitted(constraint, texts) == texts[:count]


def test_outlines_reports_counts_above_its_limit(load):
    constraint = JsonSchema({"type": "string", "maxLength": 30})
    assert [finding.pointer for finding in load("outlines").findings(constraint)] == ["/maxLength"]
    assert not load("outlines", max_count=30).findings(constraint)


def test_outlines_rolls_back_further_than_its_guide_remembers(load):
    backend = load("outlines", max_rollback=2)
    matcher = backend.compile(Regex("a{5}b")).matcher()
    assert all(map(matcher.accept, b"aaaaab"))
    matcher.rollback(4)
    assert matcher.test_tokens(b"aaab") == 4


def test_xgrammar_does_not_serialise_what_it_compiles_lazily(load):
    lazy = load("xgrammar", enable_dynamic_compilation=True, cache_limit_bytes=0, max_threads=2)
    assert lazy.compile(LIST).serialize() is None
    assert lazy.admitted(LIST, ["[null]", "[1]"]) == ["[null]"]
    assert load("xgrammar").compile(LIST).serialize()


def test_the_manual_lists_every_option(load, name):
    page = (ROOT / "docs/backends.md").read_text()
    for option, about in load(name).plugin.options_schema["properties"].items():
        assert (
            f"| `{name}` | `{option}` | `{json.dumps(about['default'])}` | {about['description']} |" in page
        )
