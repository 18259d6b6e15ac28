"""Structural tags mean the same on every composing backend."""

import json

import pytest

from socore import ConstraintError, RequestError, StructuredOutputsConfig
from socore._api.tags import structural_tag
from socore._constraints.compiling.compiler import Compiler
from socore._constraints.compiling.options import ConstraintOptions
from socore._constraints.decoding.guide import Guide
from socore._plugins.registry import Registry
from socore.backend import Concat, JsonSchema, Literal, SpecialToken, StructuralTag

pytestmark = pytest.mark.slow

SMALL = {"type": "integer", "minimum": 1, "maximum": 9}
NUMBER = {"type": "json_schema", "json_schema": SMALL}
TEXT = {"type": "any_text"}


def const(value):
    return {"type": "const_string", "value": value}


def tag(begin, content=NUMBER, end="</f>"):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def triggered(**settings):
    return {"type": "triggered_tags", "triggers": ["<f="], "tags": [tag("<f=a>"), tag("<f=b>")], **settings}


def separated(**settings):
    return {"type": "tags_with_separator", "separator": ",", "tags": [tag("<f=a>")], **settings}


A, B = "<f=a>1</f>", "<f=b>2</f>"
OLD = {"structures": [{"begin": "<f=a>", "schema": SMALL, "end": "</f>"}], "triggers": ["<f="]}
LANGUAGES = {
    "triggered": (triggered(), ["", "a < b", f"x{A}y{B}z"], ["<f=c>1</f>", "<f=a>0</f>", "<f=a>1", "x<f="]),
    "at_least_one": (triggered(at_least_one=True), [A, f"{A}y{B}"], ["", "x", f"x{A}"]),
    "stop_after_first": (triggered(stop_after_first=True), ["x", f"x{A}"], [f"{A}y", A + B]),
    "exactly_one": (triggered(at_least_one=True, stop_after_first=True), [B], ["", A + B]),
    "excludes": (triggered(excludes=["no"]), [f"yes{A}"], [f"{A}no"]),
    "separated": (separated(), ["", A, f"{A},{A}"], [f"{A},", A + A, "x"]),
    "one_separated": (separated(at_least_one=True, stop_after_first=True), [A], ["", f"{A},{A}"]),
    "text_ends_at_its_tag": (tag("<t>", TEXT, ["</t>", "</u>"]), ["<t>a<b</t>", "<t></u>"], ["<t></u>b</t>"]),
    "sequence": (
        {"type": "sequence", "elements": [tag("<t>", TEXT, "</t>"), {"type": "regex", "pattern": r"\d+"}]},
        ["<t>Hm.</t>42"],
        ["<t>Hm.</t>", "42"],
    ),
    "or": ({"type": "or", "elements": [const("none"), NUMBER]}, ["none", "7"], ["none7", "0"]),
    "optional": ({"type": "optional", "content": const("a")}, ["", "a"], ["aa"]),
    "plus": ({"type": "plus", "content": const("a")}, ["a", "aaa"], [""]),
    "star": ({"type": "star", "content": const("a")}, ["", "aaa"], ["b"]),
    "repeat": ({"type": "repeat", "min": 2, "max": 3, "content": const("a")}, ["aa", "aaa"], ["a", "aaaa"]),
    "grammar": (tag("<g>", {"type": "grammar", "grammar": 'root ::= "x"+'}), ["<g>xx</f>"], ["<g>y</f>"]),
    "dispatch": (
        {"type": "dispatch", "rules": [["n=", NUMBER]], "loop": False},
        ["a", "a n=3"],
        ["n=x", "n=3 "],
    ),
}


@pytest.fixture(scope="module")
def compiler(vocabulary):
    compiler = Compiler(Registry.discover(), StructuredOutputsConfig(), vocabulary)
    yield compiler
    compiler.close()


@pytest.fixture
def taken(compiler, vocabulary):
    """Return those of the texts that a tag allows."""

    def taken(spec, texts, **options):
        constraint = structural_tag(spec, vocabulary, "response_format")
        prepared = compiler.prepare(constraint, ConstraintOptions(**options)).result()

        def allows(text):
            guide = Guide(prepared)
            walked = all(guide.advance(token) and not guide.fault for token in vocabulary.encode(text))
            return walked and guide.complete() and not guide.finish()

        return list(filter(allows, texts))

    return taken


@pytest.mark.parametrize("backend", ["guidance", "xgrammar"])
@pytest.mark.parametrize("name", LANGUAGES)
def test_each_format_allows_exactly_its_texts(taken, name, backend):
    format_, good, bad = LANGUAGES[name]
    assert taken({"format": format_}, good + bad, backend=backend, disable_fallback=True) == good


def test_the_old_shape_is_triggered_tags(taken):
    assert taken(OLD, ["Hi.", f"Hi {A} there {A}", B, "<f=a>x</f>"]) == ["Hi.", f"Hi {A} there {A}"]


def test_schemas_within_tags_have_the_whole_guarantee(taken):
    unique = {"type": "json_schema", "json_schema": {"type": "array", "uniqueItems": True}}
    assert taken({"format": tag("<f>", unique)}, ["<f>[1, 2]</f>", "<f>[1, 1]</f>"]) == ["<f>[1, 2]</f>"]


def test_a_special_token_can_be_named_by_text_or_id(vocabulary):
    token = vocabulary.tokens.index(b"<filename>")
    expected = Concat((SpecialToken(token), JsonSchema(SMALL), Literal("</f>")))
    for begin in ("<filename>", {"type": "token", "token": token}, {"type": "token", "token": "<filename>"}):
        assert structural_tag({"format": tag(begin)}, vocabulary, "tag") == expected


def test_a_format_that_is_not_translated_goes_to_a_backend_that_has_it(taken, vocabulary):
    short = {"type": "any_text", "max_chars": 3}
    spec = {"format": tag("<t>", short, "</t>")}
    assert structural_tag(spec, vocabulary, "tag").parts[1] == StructuralTag(short | {"excludes": ["</t>"]})
    assert taken(spec, ["<t>abc</t>", "<t>abcd</t>"]) == ["<t>abc</t>"]


@pytest.mark.parametrize(
    ("kind", "options"), [("any_tokens", {"backend": "guidance", "disable_fallback": True}), ("poem", {})]
)
def test_a_format_that_no_permitted_backend_has_is_refused_by_name(taken, kind, options):
    with pytest.raises(ConstraintError, match=kind):
        taken({"format": tag("<t>", {"type": kind})}, [], **options)


def nested_lists(depth):
    return NUMBER if depth == 0 else separated(tags=[tag("<f>", nested_lists(depth - 1))])


@pytest.mark.parametrize(
    ("spec", "param"),
    [
        ({}, "tag"),
        ({"format": None}, "tag"),
        ({"format": TEXT, **OLD}, "tag"),
        ({**OLD, "triggers": []}, "tag"),
        ({**OLD, "triggers": ["<g="]}, "tag"),
        ({**OLD, "triggers": [""]}, "tag"),
        ({"structures": [{"begin": "<", "end": ">"}], "triggers": ["<"]}, "tag.structures[0].schema"),
        ({"format": {}}, "tag.format.type"),
        ({"format": triggered(at_least_once=True)}, "tag.format.at_least_once"),
        ({"format": triggered(tags=[TEXT])}, "tag.format.tags[0].type"),
        ({"format": {"type": "or", "elements": []}}, "tag.format.elements"),
        ({"format": tag("<f>", {"type": "regex"})}, "tag.format.content.pattern"),
        ({"format": {"type": "repeat", "min": 2, "max": 1, "content": TEXT}}, "tag.format.max"),
        ({"format": {"type": "token", "token": 10**6}}, "tag.format.token"),
        ({"format": {"type": "any_text", "max_chars": 1, "excludes": 3}}, "tag.format.excludes"),
    ],
)
def test_a_malformed_tag_is_refused_by_place(vocabulary, spec, param):
    with pytest.raises(RequestError) as raised:
        structural_tag(spec, vocabulary, "tag")
    assert raised.value.param == param


def test_a_short_tag_cannot_stand_for_a_vast_tree(vocabulary):
    with pytest.raises(RequestError, match="limit"):
        structural_tag({"format": nested_lists(20)}, vocabulary, "tag")


def test_the_real_model_writes_a_tag_in_either_spelling(server):
    spec = {"type": "structural_tag", "format": triggered(at_least_one=True, stop_after_first=True)}
    body = {"messages": [{"role": "user", "content": "Pick a number."}], "temperature": 0}
    texts = {
        server.request("/v1/chat/completions", body | spelling).json()["choices"][0]["message"]["content"]
        for spelling in (
            {"response_format": spec},
            {"structured_outputs": {"structural_tag": json.dumps(spec)}},
        )
    }
    [text] = texts
    assert text in {f"<f={name}>{number}</f>" for name in "ab" for number in range(1, 10)}
