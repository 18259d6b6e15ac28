import logging

import pytest

from socore._errors import ConstraintError, RequestError
from socore.backend import Choice, Concat, Grammar, JsonSchema, Literal, Regex, StructuralTag
from tests.constraints.compiling import STRING, Inspecting, array, compiler_of, first_fault, prepare, record
from tests.constraints.stand_ins import StandIn

FAULTS = ("crash", "raise", "panic", "empty", "error")
BACKENDS = {
    "top": StandIn(3, lacks=("maximum", "minimum", "multipleOf"), faults=FAULTS),
    "middle": StandIn(2, lacks=("minimum", "multipleOf")),
    "bottom": StandIn(1, lacks=("multipleOf",), abilities=("json_schema", "regex", "choice", "compose")),
}


def number(**keywords):
    return record(n={"type": "number", **keywords})


@pytest.fixture(scope="module")
def auto():
    with compiler_of(BACKENDS) as compiler:
        yield compiler


@pytest.fixture(scope="module")
def pinned():
    with compiler_of(BACKENDS, backend="middle", disable_fallback=True) as compiler:
        yield compiler


@pytest.mark.parametrize(
    ("keywords", "backend", "checked"),
    [
        ({}, "top", ()),
        ({"maximum": 1.5}, "middle", ()),
        ({"minimum": 1.5}, "bottom", ()),
        ({"multipleOf": 0.5}, "top", ("multipleOf",)),
        ({"multipleOf": 0.5, "maximum": 1.5}, "middle", ("multipleOf",)),
    ],
)
def test_auto_takes_the_first_exact_backend_or_else_the_one_that_leaves_least(
    auto, keywords, backend, checked
):
    prepared = prepare(auto, number(**keywords))
    assert (prepared.backend, prepared.checked_on_text) == (backend, checked)
    assert (prepared.fallback_reason is None) == (backend == "top")


def test_a_named_backend_goes_first_and_falls_back_with_a_log_line(auto, caplog):
    assert prepare(auto, number(), backend="bottom").backend == "bottom"
    prepared = prepare(auto, number(minimum=2.5), backend="middle")
    assert prepared.backend == "bottom"
    assert prepared.fallback_reason == "middle cannot enforce `minimum` at /properties/n/minimum"
    (line,) = caplog.records
    assert line.levelno == logging.WARNING
    assert "bottom" in line.message
    assert prepared.fallback_reason in line.message


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("crash", "crashed its compile worker"),
        ("raise", "out of ideas"),
        ("panic", "index out of bounds"),
        ("empty", "allows no token"),
        ("error", "no mask today"),
    ],
)
def test_a_backend_that_fails_is_a_reason_to_fall_back(auto, fault, reason):
    prepared = prepare(auto, Regex(fault))
    assert prepared.backend == "middle"
    assert reason in prepared.fallback_reason


def test_a_missing_ability_is_a_reason_to_fall_back(auto):
    assert prepare(auto, Choice((Literal("a"), Literal("b")))).backend == "top"
    prepared = prepare(auto, Concat((Literal("a"), Regex("b"))))
    assert prepared.backend == "bottom"
    assert "`compose`" in prepared.fallback_reason


def test_when_every_backend_refuses_each_gives_its_reason(auto):
    with pytest.raises(ConstraintError, match=r"top .*`gbnf`.* middle .*`gbnf`.* bottom .*`gbnf`"):
        prepare(auto, Grammar('root ::= "a"', "gbnf"))


def test_without_fallback_the_refusal_names_backend_feature_and_place(pinned):
    with pytest.raises(
        ConstraintError, match="middle cannot enforce `minimum` at /properties/n/minimum"
    ) as caught:
        prepare(pinned, JsonSchema(number(minimum=1.5), param="guided_json"))
    assert (caught.value.param, caught.value.pointer) == ("guided_json", "/properties/n/minimum")
    assert "bottom" not in caught.value.message


def test_a_request_may_disable_fallback_for_itself(auto):
    with pytest.raises(ConstraintError, match="top cannot enforce `maximum`"):
        prepare(auto, number(maximum=1.5), disable_fallback=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "top"}, "runs the backend middle"),
        ({"backend": "midle"}, "'middle'"),
        ({"disable_fallback": False}, "cannot lift"),
        ({"disable_any_whitespace": True, "whitespace_pattern": " ?"}, "contradict"),
    ],
)
def test_what_a_request_may_not_choose(pinned, options, message):
    with pytest.raises(RequestError, match=message):
        prepare(pinned, number(), **options)


@pytest.mark.parametrize("backend", ["middle", "auto"])
def test_a_request_may_agree_with_a_pinned_server(pinned, backend):
    assert prepare(pinned, number(), backend=backend).backend == "middle"


def test_an_operator_can_have_text_checks_without_fallback():
    with compiler_of(BACKENDS, backend="middle", disable_fallback=True, text_checks=True) as compiler:
        prepared = prepare(compiler, number(minimum=1.5))
    assert (prepared.backend, prepared.checked_on_text) == ("middle", ("minimum",))


def test_an_operator_can_turn_text_checks_off():
    with compiler_of(BACKENDS, text_checks=False) as compiler:
        assert prepare(compiler, number(minimum=1.5)).backend == "bottom"
        with pytest.raises(
            ConstraintError, match="`uniqueItems` at /properties/tags/uniqueItems, and text_checks"
        ):
            prepare(compiler, record(tags=array(STRING, uniqueItems=True)))
        with pytest.raises(ConstraintError, match="`regex`"):
            prepare(compiler, Regex(r"(a+)b\1"))


def test_with_no_backend_the_refusal_says_what_to_install():
    with compiler_of({}) as compiler, pytest.raises(ConstraintError, match="backend-guidance"):
        prepare(compiler, STRING)


def test_an_error_carries_the_param_of_its_own_leaf_even_from_the_cache(auto):
    for param in ("tools[1].function.parameters", "tools[7].function.parameters"):
        tree = Concat(
            (JsonSchema(STRING, param="other"), JsonSchema(record(a={"$ref": "#/gone"}), param=param))
        )
        with pytest.raises(ConstraintError, match="gone") as caught:
            prepare(auto, tree)
        assert (caught.value.param, caught.value.pointer) == (param, "/properties/a/$ref")


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (Choice(()), "must not be empty"),
        (Grammar(" \n", "gbnf"), "is empty"),
        (Regex("(a"), "regex"),
        (Literal("\ud800"), "lone surrogate"),
        (JsonSchema({"const": float("nan")}), "not JSON"),
        (JsonSchema({"enum": {1, 2}}), "not JSON"),
    ],
)
def test_a_malformed_constraint_is_refused_in_its_own_words(compiler, constraint, message):
    with pytest.raises(ConstraintError, match=message) as caught:
        prepare(compiler, constraint)
    assert "backend" not in caught.value.message


def test_text_checks_hold_beside_a_grammar(compiler):
    tree = Concat((JsonSchema(array(STRING, uniqueItems=True)), Grammar('root ::= "a" | "b"', "gbnf")))
    prepared = prepare(compiler, tree, backend="xgrammar")
    assert first_fault(Inspecting(prepared), '["x", "y"]a') is None
    assert first_fault(Inspecting(prepared), '["x", "x"]a').keyword == "uniqueItems"


def test_text_checks_are_refused_where_a_tag_hides_the_place_of_the_text(compiler):
    def before_a_tag(schema):
        tag = StructuralTag({"type": "plus", "content": {"type": "const_string", "value": "ab"}})
        return prepare(compiler, Concat((JsonSchema(schema), tag)), backend="xgrammar")

    assert before_a_tag(array(STRING)).backend == "xgrammar"
    with pytest.raises(ConstraintError, match=r"`uniqueItems`.*beside a library's own syntax"):
        before_a_tag(array(STRING, uniqueItems=True))


@pytest.mark.parametrize(
    ("pattern", "allowed", "refused"), [(r"\s*", '[\t\n "a"]', '[\f"a"]'), ("[ ]{0,1}", '[ "a"]', '[  "a"]')]
)
def test_a_whitespace_pattern_is_narrowed_to_what_json_allows(auto, pattern, allowed, refused):
    grammar = prepare(auto, array(STRING), whitespace_pattern=pattern).grammar
    assert all(map(grammar.matcher().accept, allowed.encode()))
    assert not all(map(grammar.matcher().accept, refused.encode()))


@pytest.mark.parametrize("pattern", ["x*", "(", r"( +)\1"])
def test_a_whitespace_pattern_that_cannot_be_honoured_is_refused(auto, pattern):
    with pytest.raises(ConstraintError, match="whitespace_pattern") as caught:
        prepare(auto, STRING, whitespace_pattern=pattern)
    assert caught.value.param == "structured_outputs.whitespace_pattern"
