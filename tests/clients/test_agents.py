"""openai-agents runs a tool and gives a typed answer, over both of its APIs."""

import asyncio
from typing import Literal

import pytest
from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
    set_trace_processors,
)
from openai import AsyncOpenAI
from pydantic import BaseModel, Field

from tests.support import MODEL

set_trace_processors([])  # Tracing is off already, and this leaves it nowhere to send to.


class Door(BaseModel):
    code: str = Field(pattern=r"^\d{4}$")


@function_tool
def look_up(room: Literal["hall", "attic"]) -> str:
    """Look up a room's door code."""
    return "The door code is 4711."


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model_class", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
def test_a_tool_and_then_a_typed_answer(server, model_class, stream):
    async def run():
        async with AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
            # The library requires a call in the first turn only, and leaves the model to choose after it.
            settings = ModelSettings(temperature=0, tool_choice="required")
            model = model_class(MODEL, client)
            agent = Agent("porter", model=model, tools=[look_up], output_type=Door, model_settings=settings)
            if not stream:
                return await Runner.run(agent, "What is the door code of the attic?")
            result = Runner.run_streamed(agent, "What is the door code of the attic?")
            async for _ in result.stream_events():
                pass
            return result

    result = asyncio.run(run())
    outputs = [item.output for item in result.new_items if item.type == "tool_call_output_item"]
    assert outputs[0] == "The door code is 4711."
    assert result.final_output == Door(code="4711")
