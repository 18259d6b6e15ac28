import json
import threading

import pytest

from socore._engine.messages import Sampling
from socore._engine.reply.policies import budget
from socore.backend import Choice, Literal, Regex

NOTE = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("stop", "text"), [("wo thr", "one t"), ("three", "one two "), ("twx", "one two three")]
)
def test_a_stop_string_is_cut_wherever_it_falls_among_the_tokens(write, stream, stop, text):
    written = write("one two three", stop=(stop,), stream=stream)
    assert (written.text, written.end.reason) == (text, "stop")


def test_a_stream_never_splits_a_character(write):
    written = write("a 🦊 and 鬱蒼", stream=True)
    assert written.text == "a 🦊 and 鬱蒼"
    assert len(written.deltas) > 3


def test_min_tokens_puts_off_the_end_and_stop_strings(write):
    written = write("one two", min_tokens=6, max_tokens=6, stop=("two",))
    assert written.text.startswith("one two")
    assert (written.end.reason, written.end.completion_tokens) == ("length", 6)


def test_ignore_eos_goes_on_to_max_tokens(write):
    written = write("one", ignore_eos=True, max_tokens=5)
    assert (written.end.reason, written.end.completion_tokens) == ("length", 5)
    assert "<|" not in written.text


def test_a_stop_token_ends_the_text_without_appearing(write, vocabulary):
    assert write("one two", stop_token_ids=frozenset(vocabulary.encode(" two"))).text == "one"


def test_a_stop_string_counts_only_where_the_constraint_is_complete(write, prepare):
    written = write("1;2;3;4", constraint=prepare(Regex(r"\d(;\d){2,}")), stop=(";",), stream=True)
    assert (written.text, written.end.reason) == ("1;2;3", "stop")


def test_a_stop_token_is_text_until_the_constraint_is_complete(write, prepare, vocabulary):
    stops = frozenset(vocabulary.encode(";"))
    written = write("1;2;3;4", constraint=prepare(Regex(r"\d(;\d){2,}")), stop_token_ids=stops, min_tokens=3)
    assert (written.text, written.end.reason) == ("1;2;3", "stop")


@pytest.mark.parametrize("backend", ["guidance", "outlines"])
@pytest.mark.parametrize("fields", [{"min_tokens": 9}, {"ignore_eos": True}, {"max_tokens": 1}])
def test_a_constraint_with_nothing_left_to_say_ends_the_reply(write, prepare, backend, fields):
    written = write("7", constraint=prepare(Regex("[0-9]"), backend=backend), **fields)
    assert (written.text, written.end.reason) == ("7", "stop")


def test_a_wholly_forced_reply_needs_no_forward_pass(write, prepare):
    written = write(constraint=prepare(Literal("just this")), sampling=Sampling(logprobs=1))
    assert (written.text, written.end.forward_passes) == ("just this", 0)
    assert {token.logprob for token in written.tokens} == {0}


def test_a_token_that_is_not_allowed_is_never_forced(write, prepare, vocabulary):
    allowed = tuple(vocabulary.encode("yes"))
    written = write(constraint=prepare(Regex("yes please")), sampling=Sampling(allowed_token_ids=allowed))
    assert written.error.code == "no_token_allowed"


def test_an_empty_mask_is_a_failure_and_never_a_stop(write, prepare, vocabulary):
    only_x = Sampling(allowed_token_ids=tuple(vocabulary.encode("x")))
    written = write(constraint=prepare(Choice((Literal("a"), Literal("b")))), sampling=only_x)
    assert (written.error.status, written.error.code) == (422, "no_token_allowed")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("max_tokens", [8, 13, 30])
def test_finish_within_budget_writes_a_valid_ending_in_time(write, prepare, stream, max_tokens):
    rambling = json.dumps({"note": "and so on " * 30})
    written = write(
        rambling, constraint=prepare(NOTE), max_tokens=max_tokens, finish_within_budget=True, stream=stream
    )
    assert (written.end.reason, written.end.steered) == ("stop", True)
    assert ("and so on " * 30).startswith(json.loads(written.text)["note"])
    assert max_tokens - 3 <= len(written.tokens) <= max_tokens


def test_finish_within_budget_admits_when_no_ending_fits(write, prepare):
    written = write('{"note": "x"}', constraint=prepare(NOTE), max_tokens=2, finish_within_budget=True)
    assert (written.end.reason, written.end.steered) == ("length", False)


def test_finish_within_budget_leaves_a_reply_that_fits_alone(write, prepare):
    written = write('{"note": "x"}', constraint=prepare(NOTE), finish_within_budget=True, stream=True)
    assert (written.text, written.end.steered) == ('{"note": "x"}', False)


def test_a_stop_string_may_follow_a_streamed_token_that_has_no_text(write, vocabulary):
    # The model would end at once, and after that it writes noise.
    fields = {"ignore_eos": True, "max_tokens": 4, "stream": True}
    noise = write("one", **fields).text.removeprefix("one")
    written = write("one", stop=(noise,), **fields)
    assert (written.text, written.end.reason) == ("one", "stop")


def test_every_stop_string_inside_one_token_is_tried(write, prepare, vocabulary):
    assert len(vocabulary.encode("..")) == 1
    written = write("a..b", constraint=prepare(Regex(r"[a-z]+\.+b?")), stop=(".",))
    assert written.text == "a."


def test_finish_within_budget_writes_only_allowed_tokens(write, prepare, vocabulary):
    only_x = Sampling(allowed_token_ids=tuple(vocabulary.encode("x")))
    written = write(
        constraint=prepare(Regex("x+y")), sampling=only_x, max_tokens=5, finish_within_budget=True
    )
    assert (written.text, written.end.reason) == ("xxxxx", "length")


def test_finish_within_budget_may_find_that_only_the_empty_text_fits(write, prepare):
    written = write("123", constraint=prepare(Regex(r"(\d{3})?")), max_tokens=2, finish_within_budget=True)
    assert (written.text, written.end.reason) == ("", "stop")


def test_the_search_for_an_ending_is_short_and_leaves_the_engine_free(write, prepare, monkeypatch):
    threads, search = [], budget.shortest_ending
    monkeypatch.setattr(
        budget,
        "shortest_ending",
        lambda *args: threads.append(threading.current_thread().name) or search(*args),
    )
    digits = prepare(Regex(r"\d{101}"))
    written = write("1" * 101, constraint=digits, max_tokens=100, finish_within_budget=True)
    assert written.end.reason == "length"
    assert 0 < len(threads) < 30
    assert "engine" not in threads


def test_a_model_that_repeats_whitespace_between_json_tokens_is_moved_on(write, prepare, vocabulary):
    [tab] = vocabulary.encode("\t")
    schema = {"type": "array", "items": {"type": "boolean"}, "minItems": 3, "maxItems": 3}
    written = write(constraint=prepare(schema), sampling=Sampling(logit_bias={tab: 100}), max_tokens=48)
    assert written.end.reason == "stop"
    assert "\t" * 4 in written.text


def test_blanks_inside_a_string_or_a_regex_are_left_to_the_model(write, prepare, vocabulary):
    spaces = Sampling(logit_bias={vocabulary.encode(" ")[0]: 100})
    string = prepare({"type": "string", "maxLength": 9})
    assert write('"' + " " * 9, constraint=string, sampling=spaces).text == json.dumps(" " * 9)
    assert write(constraint=prepare(Regex(r"\s{0,9}x")), sampling=spaces).text == " " * 9 + "x"
