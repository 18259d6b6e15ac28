"""Services in this process, with a real or a scripted model, whose chat settings a test can change."""

import asyncio
import json
from pathlib import Path

import numpy as np
from attrs import evolve

from socore import Description, Service, hookimpl
from socore._api.chat import Chat
from tests.engine.simulated import SimulatedRunner
from tests.live import Answer

TEMPLATES = Path(__file__).parent / "templates"
USER = [{"role": "user", "content": "Turn on the hall lamp."}]


def tool(name, **parameters):
    function = {"name": name, "description": f"The {name} tool."}
    return {"type": "function", "function": function | ({"parameters": parameters} if parameters else {})}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def json_schema(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def named(name):
    return {"type": "function", "function": {"name": name}}


LAMP = tool("set_lamp", **record(room={"enum": ["hall", "attic"]}, on={"type": "boolean"}))
NOTE = tool("note", **record(text={"type": "string"}))
CLOCK = tool("clock")


def template(name):
    return name and str(TEMPLATES / f"{name}.jinja")


def read_reply(answer):
    """Return the content, the calls, the reasoning and the finish reason of a reply, streamed or not."""
    assert answer.status == 200, answer.text
    streamed = answer.text.startswith("data:")
    choices = [c for body in (answer.events() if streamed else [answer.json()]) for c in body["choices"]]
    deltas = [choice["delta" if streamed else "message"] for choice in choices]
    calls = []
    for call in (call for delta in deltas for call in delta.get("tool_calls", ())):
        if "id" in call:
            calls.append([call["function"]["name"], ""])
        calls[-1][1] += call["function"]["arguments"]
    return {
        "content": "".join(delta.get("content") or "" for delta in deltas),
        "calls": [tuple(call) for call in calls],
        "reasoning": "".join(delta.get("reasoning", "") for delta in deltas),
        "finish": choices[-1]["finish_reason"],
    }


class ScriptedRunner(SimulatedRunner):
    """Writes `script` as the assistant's turn for as long as it may, and then takes short tokens."""

    script = ""
    turn = b"<|im_start|>assistant\n"

    def _logits(self, history):
        tokens = self.vocabulary.tokens
        written = b"".join(tokens[token] for token in history).rpartition(self.turn)[2]
        logits = np.zeros(len(tokens), np.float32)
        logits[self.vocabulary.end_ids[0]] = 50
        script = self.script.encode()
        rest = script[len(written) :] if script.startswith(written) else b""
        for token in (*self.vocabulary.starting_with(rest[:1]), *self.vocabulary.special_ids) if rest else ():
            if tokens[token] and rest.startswith(tokens[token]):
                logits[token] = 100 + len(tokens[token])
        return logits


class ScriptedPlatform:
    def __init__(self, vocabulary):
        self.runner = ScriptedRunner(vocabulary, blocks=1024, context=2048, tokens=512)

    @hookimpl
    def describe(self):
        return Description(summary="Writes what it is told to")

    @hookimpl
    def make_runner(self):
        return self.runner

    @hookimpl
    def supports_structured_output(self):
        return True


class Rig:
    """Loading a service is slow, so tests share one and give it another `Chat`."""

    def __init__(self, args, plugins, runner=None):
        self.service = Service(args, plugins=plugins)
        self.runtime = self.service._runtime
        self.runner = runner
        self._loop = asyncio.new_event_loop()

    def configure(self, chat_template=None, tool_call_parser=None, **structured):
        args = self.runtime.args
        args = evolve(
            args,
            chat_template=chat_template,
            tool_call_parser=tool_call_parser,
            structured_outputs_config=evolve(args.structured_outputs_config, **structured),
        )
        self.runtime.chat = Chat(self.runtime.tokenizer, args, self.runtime.registry)

    def post(self, path, body, script=None):
        async def request():
            reply = await self.service.handle("POST", path, {}, json.dumps(body).encode())
            data = (
                reply.body if isinstance(reply.body, bytes) else b"".join([part async for part in reply.body])
            )
            return Answer(reply.status, reply.headers, data.decode())

        if script is not None:
            self.runner.script = script
        return self._loop.run_until_complete(request())

    def chat(self, script=None, **fields):
        body = {"messages": USER, "temperature": 0, "max_tokens": 200, **fields}
        return read_reply(self.post("/v1/chat/completions", body, script))

    def close(self):
        self.service.close()
        self._loop.close()
