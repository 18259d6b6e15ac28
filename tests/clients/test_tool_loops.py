"""Each library calls a tool, sends its result back, and gets an answer that rests on the result."""

from typing import Literal

import instructor
import openai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.support import MODEL

QUESTION = "What is the door code of the attic?"
RESULT = "The door code is 4711."
GREEDY = {"model": MODEL, "temperature": 0}


class LookUp(BaseModel):
    """Look up a room's door code."""

    room: Literal["hall", "attic"]


class Door(BaseModel):
    code: str = Field(pattern=r"^\d{4}$")


def look_up(room: Literal["hall", "attic"]) -> str:
    """Look up a room's door code."""
    return RESULT


@pytest.mark.parametrize("stream", [False, True])
def test_chat_completions(client, stream):
    def ask(**fields):
        if not stream:
            return client.chat.completions.parse(messages=messages, **GREEDY, **fields).choices[0]
        with client.chat.completions.stream(messages=messages, **GREEDY, **fields) as events:
            return events.get_final_completion().choices[0]

    messages = [{"role": "user", "content": QUESTION}]
    tools = [openai.pydantic_function_tool(LookUp)]
    first = ask(tools=tools, tool_choice="required")
    assert first.finish_reason == "tool_calls"
    messages.append(first.message)
    for call in first.message.tool_calls:
        assert isinstance(call.function.parsed_arguments, LookUp)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": RESULT})
    assert ask(tools=tools, tool_choice="none", response_format=Door).message.parsed == Door(code="4711")


@pytest.mark.parametrize("stream", [False, True])
def test_responses(client, stream):
    def ask(**fields):
        if not stream:
            return client.responses.parse(input=items, **GREEDY, **fields)
        with client.responses.stream(input=items, **GREEDY, **fields) as events:
            return events.get_final_response()

    items = [{"role": "user", "content": QUESTION}]
    tools = [openai.pydantic_function_tool(LookUp)]
    calls = ask(tools=tools, tool_choice="required").output
    items += calls
    for call in calls:
        assert isinstance(call.parsed_arguments, LookUp)
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": RESULT})
    assert ask(tools=tools, tool_choice="none", text_format=Door).output_parsed == Door(code="4711")


def test_langchain(server):
    llm = ChatOpenAI(base_url=f"{server.url}/v1", api_key="none", max_tokens=128, **GREEDY)
    runnable = tool(look_up)
    messages = [HumanMessage(QUESTION)]
    messages.append(llm.bind_tools([runnable], tool_choice="any").invoke(messages))
    messages += [runnable.invoke(call) for call in messages[-1].tool_calls]
    assert "4711" in llm.bind_tools([runnable]).invoke(messages).content


def test_instructor_streams_a_partial_object(client):
    messages = [{"role": "user", "content": f"{RESULT} What is the code?"}]
    partials = instructor.from_openai(client).create_partial(messages=messages, response_model=Door, **GREEDY)
    assert list(partials)[-1].code == "4711"


@pytest.mark.parametrize("model_class", [OpenAIChatModel, OpenAIResponsesModel])
def test_pydantic_ai(server, model_class):
    model = model_class(MODEL, provider=OpenAIProvider(base_url=f"{server.url}/v1", api_key="none"))
    agent = Agent(model, output_type=Door, tools=[look_up], model_settings={"temperature": 0})
    result = agent.run_sync(QUESTION)
    returned = [
        part for message in result.all_messages() for part in message.parts if part.part_kind == "tool-return"
    ]
    assert returned[0].content == RESULT
    assert result.output == Door(code="4711")
