"""The request fields that change when a reply comes, and never what it says."""

import asyncio
import json
import threading

import pytest

from tests.api.chat.rig import USER
from tests.live import PATIENCE

CHAT = "/v1/chat/completions"
CODE = "def area(width, height):\n    result = width * height\n    print('Area:', result)\n    return result"


@pytest.mark.parametrize(("priority", "order"), [(0, ["short", "long"]), (-1, ["long", "short"])])
def test_a_lower_priority_goes_first(scripted, monkeypatch, priority, order):
    engine, runner = scripted.runtime.engine, scripted.runner
    submit, forward, arrivals, finished = engine.submit, runner.forward, [], []
    both_wait = threading.Event()

    def counting(*arguments):
        arrivals.append(submit(*arguments))
        if len(arrivals) == 2:
            both_wait.set()

    monkeypatch.setattr(engine, "submit", counting)
    monkeypatch.setattr(runner, "forward", lambda batch: both_wait.wait(PATIENCE) and forward(batch))

    async def complete(name, length, **fields):
        body = {"prompt": [100] * length, "max_tokens": 1, "cache_salt": f"{name}{priority}", **fields}
        reply = await scripted.service.handle("POST", "/v1/completions", {}, json.dumps(body).encode())
        assert reply.status == 200
        finished.append(name)

    async def race():
        await asyncio.gather(complete("short", 1300), complete("long", 2000, priority=priority))

    scripted._loop.run_until_complete(race())
    assert finished == order


def test_a_prediction_saves_passes_and_changes_nothing(scripted):
    def ask(content):
        body = {"messages": USER, "temperature": 0, "prediction": {"type": "content", "content": content}}
        reply = scripted.post(CHAT, body, CODE).json()
        assert reply["choices"][0]["message"]["content"] == CODE
        details = reply["usage"]["completion_tokens_details"]
        return reply["usage"]["forward_passes"], details["accepted_prediction_tokens"]

    right = ask([{"type": "text", "text": CODE[:20]}, {"type": "text", "text": CODE[20:]}])
    wrong = ask("Something else altogether.")
    assert right[1] > wrong[1] == 0
    assert right[0] < len(scripted.runtime.vocabulary.encode(CODE)) / 2


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"priority": "high"}, "priority"),
        ({"prediction": {"type": "file", "content": ""}}, "prediction.type"),
        ({"prediction": {"type": "content", "content": "a" * 2**20}}, "prediction"),
    ],
)
def test_bad_values_are_refused(scripted, fields, param):
    answer = scripted.post(CHAT, {"messages": USER, **fields})
    assert (answer.status, answer.json()["error"]["param"]) == (400, param)
