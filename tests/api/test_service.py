"""The service as a host other than our own server uses it, in set-ups that lack something."""

import asyncio
import gc
import json
from contextlib import aclosing, closing
from itertools import pairwise
from unittest.mock import Mock

import pytest

from socore import ConfigError, EngineArgs, FrontendArgs, RequestError, Service
from socore._api.context import RequestContext
from socore._engine.messages import Job
from socore._plugins.registry import Registry
from tests.live import wait_until
from tests.server import faulty_platform
from tests.server.asking import CHAT, COMPLETIONS, ENDLESS, FRUIT, chat_body
from tests.support import MODEL

pytestmark = pytest.mark.slow

QUOTE = {"type": "string", "x-quote": True}
TOOLS = [{"type": "function", "function": {"name": "note", "parameters": FRUIT}}]


def load(*, backends=True, parrot=None, frontend=None, **settings):
    left_out = [] if backends else [plugin.name for plugin in Registry.discover().backends()]
    args = EngineArgs(model=MODEL, platform_options={"parrot": parrot or {}}, **settings)
    return closing(Service(args, frontend, plugins={"parrot": faulty_platform, **dict.fromkeys(left_out)}))


def send(service, path, body):
    return service.handle("POST", path, {}, json.dumps(body).encode())


def post(service, path, body):
    reply = asyncio.run(send(service, path, body))
    return reply.status, json.loads(reply.body)


@pytest.fixture(scope="module")
def without_backends():
    with load(backends=False) as service:
        yield service


@pytest.fixture(scope="module")
def without_masks():
    with load(parrot={"masks": False}) as service:
        yield service


@pytest.mark.parametrize("fields", [{"guided_json": FRUIT}, {"tools": TOOLS, "tool_choice": "required"}])
@pytest.mark.parametrize(
    ("setup", "advice"), [("without_backends", "install"), ("without_masks", "--platform")]
)
def test_a_constraint_that_cannot_be_enforced_is_refused_with_advice(request, setup, advice, fields):
    status, reply = post(request.getfixturevalue(setup), CHAT, chat_body(**fields))
    assert status == 400
    assert advice in reply["error"]["message"].lower()


def test_plain_text_is_still_served(without_backends, without_masks):
    for service in (without_backends, without_masks):
        assert post(service, CHAT, chat_body(max_tokens=2))[1]["choices"][0]["message"]["content"] == "aa"


def test_the_servers_seed_decides_the_requests_that_bring_none():
    def texts():
        body = {"prompt": "Hi", "temperature": 2, "max_tokens": 12}
        with load(backends=False, seed=11) as service:
            return [post(service, COMPLETIONS, body)[1]["choices"][0]["text"] for _ in range(2)]

    first, second = texts()
    assert first != second
    assert texts() == [first, second]


def test_a_named_platform_that_passes_on_the_model_is_an_error():
    with pytest.raises(ConfigError, match="tried: parrot"):
        load(backends=False, parrot={"willing": False}, platform="parrot")


@pytest.mark.parametrize("path", [CHAT, "/v1/responses"])
def test_closing_a_stream_that_was_never_read_aborts_its_job(without_backends, path):
    async def gauge():
        metrics = (await without_backends.handle("GET", "/metrics", {}, b"")).body.decode()
        return next(line for line in metrics.splitlines() if line.startswith("vllm:num_requests_running"))

    async def abandon():
        body = chat_body(**ENDLESS) if path == CHAT else {"input": "Hi", "temperature": 0}
        reply = await send(without_backends, path, body | {"stream": True})
        async with aclosing(reply.body):
            assert (await gauge()).endswith(" 1.0")
        async with asyncio.timeout(60):
            while not (await gauge()).endswith(" 0.0"):
                await asyncio.sleep(0.01)

    asyncio.run(abandon())


def test_a_reader_that_falls_behind_gets_fewer_and_longer_chunks(without_backends):
    async def read_late():
        reply = await send(without_backends, CHAT, chat_body(stream=True, max_tokens=30))
        await send(without_backends, CHAT, chat_body(max_tokens=31))
        return [data async for data in reply.body]

    writes = asyncio.run(read_late())
    chunks = [json.loads(line[6:]) for line in b"".join(writes).splitlines() if line.startswith(b"data: {")]
    assert len(writes) == 3
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == "a" * 30


def test_a_burst_begins_one_request_in_each_turn_of_any_loop(without_backends):
    async def most_in_one_turn():
        burst = [
            asyncio.create_task(send(without_backends, "/tokenize", {"prompt": "Hi"})) for _ in range(20)
        ]
        done = [0]
        while done[-1] < len(burst):
            await asyncio.sleep(0)
            done.append(sum(task.done() for task in burst))
        assert {task.result().status for task in burst} == {200}
        return max(after - before for before, after in pairwise(done))

    assert [asyncio.run(most_in_one_turn()) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    ("path", "body", "served"),
    [("/tokenize", {"prompt": "Hi"}, 20), (CHAT, chat_body(n=4, max_tokens=400, ignore_eos=True), 2)],
)
def test_a_burst_fills_the_queue_by_its_sequences_alone(path, body, served):
    async def statuses(service):
        return [
            reply.status for reply in await asyncio.gather(*(send(service, path, body) for _ in range(20)))
        ]

    with load(backends=False, frontend=FrontendArgs(max_queued_requests=4), max_num_seqs=4) as service:
        assert asyncio.run(statuses(service)) == [200] * served + [503] * (20 - served)


@pytest.fixture(scope="module")
def with_weights():
    with closing(Service(EngineArgs(model=MODEL, kv_cache_memory_bytes=2**26))) as service:
        yield service


@pytest.mark.parametrize(
    ("status", "fields"),
    [
        (200, {}),
        (200, {"guided_json": FRUIT}),
        (200, {"guided_json": FRUIT, "max_tokens": 3}),
        (200, {"guided_json": FRUIT, "n": 2, "logprobs": True}),
        (200, {"structured_outputs": {"json": FRUIT, "decide": True, "confidence": True}}),
        (200, {"guided_json": FRUIT | {"properties": {"fruit": QUOTE, "ripe": QUOTE}}}),
        (200, {"guided_regex": "[a-z]{3}"}),
        (200, {"guided_choice": ["yes", "no"]}),
        (200, {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}),
        (400, {"temperature": True}),
        (400, {"max_tokens": 10**9}),
        (400, {"guided_regex": "(open"}),
    ],
)
def test_a_request_is_freed_when_it_ends_with_no_garbage_collection(with_weights, status, fields):
    def alive():
        return sum(type(each) in (Job, RequestContext) for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = alive()
        assert post(with_weights, CHAT, chat_body(**fields))[0] == status
        wait_until(lambda: alive() <= before)
    finally:
        gc.enable()


def test_a_call_in_the_process_needs_no_key_and_waits_for_a_full_queue():
    async def main(service):
        body = chat_body(max_tokens=2)
        replies = await asyncio.gather(*(service.call(CHAT, body) for _ in range(6)))
        assert [reply["choices"][0]["message"]["content"] for reply in replies] == ["aa"] * 6
        assert (await service.call("/v1/models"))["data"][0]["id"] == MODEL
        message = await service.call("/v1/messages", {"model": MODEL, **body})  # A plugin's, as a `Reply`.
        assert message["content"][0]["text"] == "aa"
        with pytest.raises(RequestError, match="no JSON"):
            await service.call("/metrics")
        chunks = [chunk async for chunk in await service.call(CHAT, body | {"stream": True})]
        assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == "aa"
        with pytest.raises(RequestError, match="`temperature` must be a number"):
            await service.call(CHAT, body | {"temperature": "hot", "stream": True})

        unread = await service.call(CHAT, chat_body(**ENDLESS, stream=True))
        await unread.aclose()
        await asyncio.wait_for(service.drain(60), 5)
        wait_until(lambda: not service._runtime.engine.stats().running)

    frontend = FrontendArgs(api_key=("secret",), max_queued_requests=1)
    with load(backends=False, frontend=frontend, max_num_seqs=1) as service:
        asyncio.run(main(service))


def test_each_key_has_its_own_scope_for_drafts_whatever_the_salt(monkeypatch):
    """How many tokens are drafted depends on the machine's load, so the scope itself is compared."""
    with load(backends=False, frontend=FrontendArgs(api_key=("ann", "bob"))) as service:
        submit = Mock(wraps=service._runtime.engine.submit)
        monkeypatch.setattr(service._runtime.engine, "submit", submit)
        for key, salt in (("ann", ""), ("ann", ""), ("bob", ""), ("bob", "key 0"), ("bob", "key 0:")):
            body = json.dumps(chat_body(max_tokens=1, cache_salt=salt)).encode()
            asyncio.run(service.handle("POST", CHAT, {"authorization": f"Bearer {key}"}, body))
    ann, ann_again, *bob = (call.args[0].cache_key for call in submit.call_args_list)
    assert ann == ann_again
    assert len({ann, *bob}) == 4
