"""Probabilities of values and of options."""

import json
import math

import pytest

from socore._engine.messages import Token
from socore._engine.reply.finalize.confidence import leaf_confidence
from socore._plugins.pointer import as_pointer
from socore.platform import Pick


def by_pointer(tokens, vocabulary):
    return {as_pointer(path): value for path, value in leaf_confidence(tokens, vocabulary, 0).items()}


@pytest.fixture
def rate(vocabulary):
    """Rate a text given as tokens: a string is certain, and a dict gives the chosen token first."""

    def token(step):
        odds = {step: 1.0} if isinstance(step, str) else step
        top = tuple((vocabulary.tokens.index(text.encode()), math.log(p)) for text, p in odds.items())
        return Token(top[0][0], unmasked=Pick(*top[0], top))

    return lambda *steps: by_pointer([token(step) for step in steps], vocabulary)


def test_every_leaf_has_its_pointer(vocabulary):
    text = json.dumps({"a/b": [1, {"~": 'x", y'}, [], -2.5e3], "é": None, "": {}, "z": True}, indent=1)
    tokens = [Token(id_, 0.0) for id_ in vocabulary.encode(text)]
    pointers = ["/a~1b/0", "/a~1b/1/~0", "/a~1b/2", "/a~1b/3", "/é", "/", "/z"]
    assert by_pointer(tokens, vocabulary) == dict.fromkeys(pointers, 1.0)


def test_a_leaf_is_the_product_of_its_own_tokens(rate):
    found = rate(
        '["', {"red": 0.5, "blue": 0.5}, {" wine": 0.4, '",': 0.6}, '",', {" true": 0.9, " false": 0.1}, "]"
    )
    assert found == pytest.approx({"/0": 0.2, "/1": 0.9})


def test_layout_counts_neither_for_nor_against_a_value(rate):
    opening = {' "': 0.3, '"': 0.2, "\n": 0.4, " null": 0.1}
    closing = {'"': 0.3, '",': 0.3, '"}': 0.2, "dish": 0.2}
    assert rate('{"', "a", '":', opening, "red", closing, "}") == pytest.approx({"/a": 0.5 / 0.6 * 0.8})


def test_a_shared_beginning_decides_nothing(rate):
    assert rate('"', {"bug": 0.6, "b": 0.2, "bill": 0.2}, '"') == pytest.approx({"": 0.75})


def test_the_token_after_a_number_decides_that_it_ends(rate):
    assert rate("[", "1", {"]": 0.3, ",": 0.3, "0": 0.2, ".": 0.2}) == pytest.approx({"/0": 0.6})


@pytest.mark.parametrize("rest", [["1"], ['"', "re"], ["t"]])
def test_a_value_that_was_cut_short_is_left_out(rate, rest):
    assert rate("[", "true", ",", *rest) == {"/0": 1.0}


def test_text_that_is_not_json_has_no_leaves(rate):
    assert rate("<", "tool", ">", "1") == {}


def ask(server, question, **fields):
    body = {"messages": [{"role": "user", "content": question}], "temperature": 0, "confidence": True}
    return server.request("/v1/chat/completions", body | fields).json()


def test_the_real_model_is_sure_of_a_constant_and_less_so_of_a_guess(server):
    properties = {"kind": {"const": "guess"}, "digit": {"enum": list("0123456789")}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    confidence = ask(server, "Guess my digit.", guided_json=schema)["structured_output"]["confidence"]
    assert confidence["/kind"] == pytest.approx(1, abs=0.01)
    assert 0 < confidence["/digit"] < 0.9


def test_the_real_model_rates_every_option(server):
    options = [f"The capital of France is {city}." for city in ("Rome", "Paris", "Paris, Texas")]
    reply = ask(server, "What is the capital of France?", guided_choice=options)
    confidence = reply["structured_output"]["confidence"]
    assert list(confidence) == options
    assert sum(confidence.values()) == pytest.approx(1)
    assert confidence[options[1]] > 0.9
