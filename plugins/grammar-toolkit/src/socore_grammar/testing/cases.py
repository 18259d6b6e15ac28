"""The constraints that the backend kit tries, with texts that each must and must not admit."""

import json
from typing import Any

from attrs import frozen

from socore.backend import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    Grammar,
    JsonSchema,
    Literal,
    Regex,
    Repeat,
    SpecialToken,
    StructuralTag,
    abilities_needed,
)

from .vocabulary import TOOL, USER

Text = str | tuple[str | int, ...]
"""An integer among the pieces is a special token."""


@frozen
class Case:
    name: str
    constraint: Constraint
    good: list[Text]
    bad: list[Text]
    may_report: bool = False
    """Whether a backend that has the abilities may still report the constraint."""

    @property
    def needs(self) -> set[str]:
        return {ability for ability, _ in abilities_needed(self.constraint)}


def _record(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _concat(*parts: Constraint | str) -> Concat:
    return Concat(tuple(Literal(part) if isinstance(part, str) else part for part in parts))


def _keyword(name: str, schema: Any, good: list[Any], bad: list[Any], **root: Any) -> Case:
    """The schema is put under a property that is named like a keyword and needs escaping in a pointer."""
    key = "pattern/~"
    written: list[list[Text]] = [[json.dumps({key: v}, ensure_ascii=False) for v in vs] for vs in (good, bad)]
    constraint = JsonSchema(_record(**{key: schema}) | root)
    return Case(name, constraint, written[0], written[1], may_report=True)


_STRING, _INTEGER, _NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
_ARRAY, _OBJECT = {"type": "array"}, {"type": "object"}
_PERSON = _record(name=_STRING, age=_INTEGER)
_ADA = '{"name": "Ada", "age": 36}'
_NAME = JsonSchema(_record(name=_STRING))
_CHAIN = {"anyOf": [{"type": "null"}, _record(next={"$ref": "#/$defs/a"})]}
_CALL = _concat("<call>", _NAME, "</call>")
_PROSE = FreeText(("<call>",))


def _referring(definition: Any) -> JsonSchema:
    return JsonSchema({"$ref": "#/$defs/a", "$defs": {"a": definition}})


CASES = [
    Case(
        "keys with values of different types",
        JsonSchema({"anyOf": [_record(town=_STRING), _record(tags=_ARRAY | {"items": _STRING})]}),
        ['{"town": "a"}', '{"tags": ["a"]}'],
        ['{"town": ["a"]}', '{"tags": "a"}'],
        may_report=True,
    ),
    Case(
        "record",
        JsonSchema(_PERSON),
        [_ADA, '{"name":"é😀\\n\\"","age":-1}', '{\n  "name": "<|end|>",\n  "age": 0\n}'],
        [
            '{"name": "Ada"}',
            '{"name": 1, "age": 36}',
            _ADA[:-1],
            _ADA[:-1] + ",}",
            _ADA[:-1] + ', "x": 1}',
            _ADA.replace("36", "036"),
            _ADA.replace("36", "3.5"),
            _ADA.replace("d", "\t"),
            _ADA.replace("d", "\\x"),
            " " + _ADA,
            _ADA + " ",
            "",
        ],
    ),
    Case(
        "bounded whitespace",
        JsonSchema(_PERSON, max_whitespace=2),
        [_ADA.replace(" ", "  ")],
        [_ADA.replace(at, at + "   ", 1) for at in ("{", ":", ",", "36", '"name"')],
    ),
    Case(
        "one line",
        JsonSchema(_PERSON, max_whitespace=0),
        [_ADA],
        [_ADA.replace(", ", ","), _ADA.replace(": ", ":"), _ADA.replace("{", "{ ")],
        may_report=True,
    ),
    Case(
        "whitespace pattern",
        JsonSchema(_PERSON, whitespace_pattern="\\t?"),
        [_ADA.replace(" ", "\t")],
        [_ADA, _ADA.replace(" ", "\t\t")],
        may_report=True,
    ),
    Case(
        "any value",
        JsonSchema({}),
        ["1.5e3", '"a"', "null", '{"a": true}', '[1, "b"]', "[]"],
        ["[1,]", "{1: 2}", "1.", "tru", "{]"],
        may_report=True,
    ),
    _keyword(
        "enum", _STRING | {"enum": ["a", "ab", '"\\', "<|end|>"]}, ["a", "ab", '"\\', "<|end|>"], ["b", ""]
    ),
    _keyword("enum of arrays", _ARRAY | {"enum": [[1, {"a": None}], []]}, [[1, {"a": None}], []], [[1]]),
    _keyword(
        "length", _STRING | {"minLength": 2, "maxLength": 3}, ["ab", '\n"😀'], ["a", "\n", "😀", "abcd"]
    ),
    _keyword(
        "pattern", _STRING | {"pattern": "^(a|ab|[^a-z]x)$"}, ["a", "ab", '"x', "\nx"], ["abc", "ba", "bx"]
    ),
    _keyword("pattern and length", _STRING | {"pattern": "^(a*)$", "maxLength": 2}, ["aa"], ["aaa", "b"]),
    _keyword(
        "two patterns",
        _STRING | {"pattern": "^([ab])$", "allOf": [{"pattern": "^([bc])$"}]},
        ["b"],
        ["a", "c"],
    ),
    _keyword(
        "integer range", _INTEGER | {"minimum": -12, "maximum": 105}, [-12, 0, 99, 105], [-13, 106, 1000, "1"]
    ),
    _keyword("large bound", _INTEGER | {"minimum": 2**53 + 1}, [2**53 + 1], [2**53]),
    _keyword(
        "number range",
        _NUMBER | {"minimum": -1.5, "exclusiveMaximum": 20},
        [-1.5, 0, 19.99],
        [-1.51, 20, 20.0],
    ),
    _keyword("narrow range", _NUMBER | {"exclusiveMinimum": 0, "maximum": 0.5}, [0.01, 0.5], [0, 0.0, 0.51]),
    _keyword("multipleOf", _INTEGER | {"multipleOf": 3}, [0, -6, 111], [1, 110]),
    _keyword("items", _ARRAY | {"items": _INTEGER}, [[], list(range(30))], [["a"], [1, None]]),
    _keyword(
        "item count",
        _ARRAY | {"items": _INTEGER, "minItems": 2, "maxItems": 3},
        [[1, 2]],
        [[1], [1, 2, 3, 4]],
    ),
    _keyword(
        "prefixItems",
        _ARRAY | {"prefixItems": [_STRING, _INTEGER], "items": False},
        [[], ["a"], ["a", 1]],
        [[1], ["a", 1, 2]],
    ),
    _keyword("uniqueItems", _ARRAY | {"items": _INTEGER, "uniqueItems": True}, [[1, 2]], [[1, 1]]),
    _keyword("contains", _ARRAY | {"contains": _STRING}, [[1, "a"]], [[1]]),
    _keyword(
        "optional",
        _record(a=_INTEGER, b=_INTEGER, c=_INTEGER) | {"required": []},
        [{}, {"b": 1}, {"a": 1, "c": 1}],
        [{"d": 1}, {"b": "x"}],
    ),
    _keyword(
        "open object",
        _OBJECT | {"properties": {"a": _STRING, "b": False}, "additionalProperties": _INTEGER},
        [{"a": "x", "ab": 1, "": 2}],
        [{"a": 1}, {"b": 1}, {"c": "x"}],
    ),
    _keyword(
        "patternProperties",
        _OBJECT | {"patternProperties": {"^(x+)$": _INTEGER}, "additionalProperties": False},
        [{}, {"x": 1, "xx": 2}],
        [{"y": 1}, {"x": "a"}],
    ),
    _keyword(
        "property count",
        _OBJECT | {"additionalProperties": _INTEGER, "minProperties": 1, "maxProperties": 2},
        [{"a": 1}, {"a": 1, "b": 2}],
        [{}, {"a": 1, "b": 2, "c": 3}],
    ),
    _keyword(
        "optional property count",
        _record(a=_INTEGER, b=_INTEGER, c=_INTEGER) | {"required": [], "minProperties": 2},
        [{"a": 1, "c": 1}],
        [{"a": 1}],
    ),
    _keyword("propertyNames", _OBJECT | {"propertyNames": {"maxLength": 1}}, [{"a": 1}], [{"ab": 1}]),
    _keyword(
        "anyOf",
        {"anyOf": [_record(a=_INTEGER, b=_STRING), _record(a=_STRING, b=_INTEGER)]},
        [{"a": 1, "b": "x"}, {"a": "x", "b": 1}],
        [{"a": 1, "b": 1}],
    ),
    _keyword("overlapping oneOf", {"oneOf": [_INTEGER, _NUMBER]}, [1.5], [1]),
    _keyword("not", _INTEGER | {"not": {"enum": [1]}}, [2], [1]),
    _keyword("no type", {"minLength": 2}, ["ab", 1], ["a"]),
    _keyword(
        "recursion",
        {"$ref": "#/$defs/a"},
        [None, {"next": {"next": None}}],
        [{"next": 1}],
        **{"$defs": {"a": _CHAIN}},
    ),
    Case(
        "regex",
        Regex("[0-9]{2,3}(\\.[a-c]+)?"),
        ["10", "100.abc"],
        ["1", "1000", "10.", "10xa", "a10"],
    ),
    Case("regex with a short option first", Regex("a|ab|"), ["", "a", "ab"], ["b", "abc"]),
    Case(
        "regex beyond ASCII",
        Regex("[^a\\n]😀[é-ü]/"),
        ["😀😀é/", "b😀ü/"],
        ["a😀é/", "\n😀é/", "b😀e/"],
    ),
    Case(
        "choice",
        Choice(tuple(map(Literal, ["cat", "cats", "a.b", '"😀\\', "<|end|>"]))),
        ["cat", "cats", "a.b", '"😀\\', "<|end|>"],
        ["ca", "axb", "catscat", ""],
    ),
    Case("literal", Literal("name the cats"), ["name the cats"], ["name the cat"]),
    Case(
        "gbnf",
        Grammar('root ::= word "s" end\nword ::= [a-z]+ # greedy\nend ::= | "\\u0041" .', "gbnf"),
        ["cats", "ssA\n"],
        ["cat", "s", "catsA"],
    ),
    Case(
        "recursive gbnf",
        Grammar('root ::= "(" root ")" | "ab" | "a" "bc"', "gbnf"),
        ["((ab))", "(abc)"],
        ["((ab)", "(a)"],
    ),
    Case(
        "lark",
        Grammar('start: "#" list\nlist: "[" (list | WORD) "]"\nWORD: /[a-z]+/', "lark"),
        ["#[[tea]]"],
        ["#[[tea]", "[tea]", "#[]"],
    ),
    Case(
        "tokens across nodes",
        _concat(Choice((Literal("a"), Literal("ab"))), "bc", Repeat(Literal("0"), 1, 3)),
        ["abc0", "abbc000"],
        ["abc", "abc0000", "ac0"],
    ),
    Case(
        "free text",
        _concat(FreeText(("</a>",)), "</a>"),
        ["</a>", "é </b> <</</a>"],
        ["x", "</a></a>", "</a>x</a>"],
    ),
    Case("marker that overlaps itself", _concat(FreeText(("```",)), "```"), ["a``b```"], ["a````"]),
    Case(
        "regex before text",
        _concat(Regex("[a-z]+"), "s", Regex("0*")),
        ["cats", "ss00"],
        ["cat", "s"],
    ),
    Case(
        "calls among text",
        _concat(Repeat(_concat(_PROSE, _CALL)), _PROSE),
        ["", "a <cal", 'so <call>{"name": "x"}</call> <call>{"name":"y"}</call> end'],
        ["<call>", "<call>{}</call>", '<call> {"name": "x"}</call>', '<call>{"name": "x"} </call>'],
    ),
    Case(
        "counted calls",
        Repeat(_CALL, 1, 2),
        ['<call>{"name": "x"}</call>' * n for n in (1, 2)],
        ['<call>{"name": "x"}</call>' * n for n in (0, 3)],
    ),
    Case(
        "call or answer",
        Choice((_concat('{"nap": ', _NAME, "}"), _NAME)),
        ['{"nap": {"name": "x"}}', '{"name": "x"}'],
        ['{ "nap": {"name": "x"}}', '{"nap": "x"}'],
    ),
    Case(
        "references stay in their node",
        _concat(_referring(_STRING), ";", _referring(_INTEGER)),
        ['"a";1'],
        ['"a";"a"', "1;1"],
    ),
    Case(
        "adjacent values",
        _concat(_NAME, _NAME),
        ['{"name": "x"}{"name": "y"}'],
        ['{"name": "x"} {"name": "y"}'],
        may_report=True,
    ),
    Case(
        "grammar in a tree",
        Repeat(_concat("<", Grammar('root ::= "a" root? "b"', "gbnf"), ">"), 1),
        ["<ab><aabb>"],
        ["<aab>", ""],
    ),
    Case(
        "special token",
        _concat(FreeText(), SpecialToken(TOOL), "name the", SpecialToken(USER)),
        [("hi", TOOL, "name the", USER)],
        [("<|tool|>name the", USER), ("hi", USER), (TOOL, "name the")],
    ),
    Case(
        "structural tag",
        StructuralTag({"type": "plus", "content": {"type": "const_string", "value": "ab"}}),
        ["ab", "abab"],
        ["", "aba"],
    ),
]
