import pytest

from socore._engine.messages import Thinking
from socore.backend import Regex

OPENED = Thinking(start="<think>", end="</think>", opened=True)
UNOPENED = Thinking(start="<think>", end="</think>", opened=False)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("thinking", "start"), [(OPENED, ""), (UNOPENED, "<think>"), (UNOPENED, "\n<think>")]
)
def test_the_constraint_starts_after_the_end_marker(write, prepare, stream, thinking, start):
    text = f"{start}a < b, so</think>\n\n42"
    written = write(text, thinking=thinking, constraint=prepare(Regex(r"\d\d")), stream=stream)
    assert (written.reasoning, written.text, written.end.reason) == ("a < b, so", "42", "stop")
    assert written.end.completion_tokens == written.end.reasoning_tokens + 3


def test_a_token_that_runs_past_the_marker_cannot_slip_by_the_mask(write, prepare, vocabulary):
    assert len(vocabulary.encode(">.")) == 1
    written = write("so</think>.", "so</think>\n\n7", thinking=OPENED, constraint=prepare(Regex(r"\d")))
    assert (written.reasoning, written.text) == ("so", "7")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("text", ["Hello there", "<thin ice", "<th", ""])
def test_an_unconstrained_reply_may_skip_its_thinking(write, stream, text):
    written = write(text, thinking=UNOPENED, stream=stream)
    assert (written.reasoning, written.text, written.end.reason) == ("", text, "stop")


def test_an_end_token_or_stop_string_inside_the_thinking_does_not_end_the_reply(write):
    written = write("wait. so", "wait. so</think>\n\nYes. No", thinking=OPENED, stop=(".",))
    assert (written.reasoning, written.text, written.end.reason) == ("wait. so", "Yes", "stop")


@pytest.mark.parametrize(("budget", "words"), [(0, 0), (3, 3), (1000, 10)])
def test_the_budget_closes_the_thinking_and_leaves_room_for_the_answer(write, prepare, budget, words):
    thinking = Thinking(start="<think>", end="</think>", opened=True, budget=budget)
    written = write(" on" * 99, thinking=thinking, constraint=prepare(Regex(r"\d")), max_tokens=20)
    assert (written.reasoning, written.end.reason) == (" on" * words, "stop")
    assert written.text.isdigit()


def test_running_out_inside_the_thinking_is_length(write, prepare):
    written = write(" on" * 99, thinking=OPENED, constraint=prepare(Regex(r"\d")), max_tokens=5, stream=True)
    assert (written.reasoning, written.text, written.end.reason) == (" on" * 5, "", "length")
