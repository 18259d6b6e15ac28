"""What the model is given for the parts of a request that a reply does not show."""

import pytest

from socore_anthropic.translation import translate

from .asking import CLOCK, THERMOMETER, assistant, text, user

CALL = {"type": "tool_use", "id": "1", "name": "search", "input": {"near": None}}


def chat(*messages, **fields):
    return translate({"messages": list(messages), **fields}).chat


def turns(request):
    return [(one["role"], [part["text"] for part in one["content"]]) for one in request["messages"]]


def result(content, **fields):
    return user([{"type": "tool_result", "tool_use_id": "1", "content": content, **fields}])


def test_neighbouring_turns_are_joined_and_the_billing_header_is_dropped():
    system = [text("x-anthropic-billing-header: cch=1;"), text("Be brief.")]
    document = {"type": "document", "title": "Notes", "source": {"type": "text", "data": "Buy tea."}}
    request = chat(user([document]), user("What?"), system=system)
    assert turns(request) == [("system", ["Be brief."]), ("user", ["Notes", "Buy tea.", "What?"])]


@pytest.mark.parametrize("failure", [{"is_error": True}, {"status": "failed"}])
def test_the_model_is_told_of_a_failed_call(failure):
    request = chat(user("Go."), assistant([CALL]), result("No such file", **failure))
    assert turns(request)[2:] == [("tool", ["No such file", "The tool call failed."])]
    assert request["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"near": None}


def test_a_deferred_tool_is_listed_once_a_result_refers_to_it():
    tools = [CLOCK | {"defer_loading": True}, THERMOMETER | {"input_examples": [{"room": "hall"}]}]
    (listed,) = chat(user("Go."), tools=tools)["tools"]
    assert listed["function"]["description"].endswith('Example input: {"room": "hall"}')
    found = result([{"type": "tool_reference", "tool_name": "read_clock"}])
    assert len(chat(user("Go."), assistant([CALL]), found, tools=tools)["tools"]) == 2


@pytest.mark.parametrize(
    ("keep", "kept"), [("all", "abc"), (None, "bc"), ({"type": "thinking_turns", "value": 2}, "abc")]
)
def test_old_thinking_is_cleared_by_turns(keep, kept):
    a, b, c = ({"type": "thinking", "thinking": letter} for letter in "abc")
    history = [
        user("1"),
        assistant([a]),
        user("2"),
        assistant([b, CALL]),
        result("x"),
        assistant([c]),
        user("3"),
    ]
    request = chat(
        *history, context_management={"edits": [{"type": "clear_thinking_20251015", "keep": keep}]}
    )
    assert "".join(message.get("reasoning_content", "") for message in request["messages"]) == kept


def test_images_become_chat_parts_in_results_too():
    inline = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    linked = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    first, _, last = chat(user([inline]), assistant([CALL]), result([linked]))["messages"]
    assert first["content"] == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    assert last["content"] == [{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]


def test_deferred_tools_are_listed_when_the_search_for_them_is_left_out():
    search = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    (listed,) = chat(user("Go."), tools=[search, CLOCK | {"defer_loading": True}])["tools"]
    assert listed["function"]["name"] == "read_clock"


def test_a_system_turn_sets_the_effort_and_may_end_at_the_next_user_message():
    brief = {"role": "system", "content": "Be brief.", "clear_at": "next_user_message"}
    low = {"role": "system", "output_config": {"effort": "low"}}
    request = chat(user("1"), brief, low, assistant("2"), user("3"), brief, output_config={"effort": "max"})
    assert [role for role, _ in turns(request)] == ["user", "assistant", "user", "system"]
    assert request["reasoning_effort"] == "low"
