"""A plugin's routes get the key check, limits, metrics and cancellation of the built-in ones."""

from contextlib import ExitStack, closing

import pytest

from tests.live import running_server, wait_until
from tests.server.asking import ENDLESS, begin

pytestmark = pytest.mark.slow

SAY = "/other/say"
KEY = {"x-api-key": "secret"}
BEARER = {"Authorization": "Bearer secret"}
FLAGS = (
    "--api-key secret --served-model-name polly --max-body-size 10k --max-num-seqs 2 --max-queued-requests 1"
)


@pytest.fixture(scope="module")
def app(faulty_plugins):
    with running_server(*FLAGS.split(), env=faulty_plugins) as server:
        yield server


@pytest.fixture(autouse=True)
def nothing_is_left_running(app):
    yield
    wait_until(lambda: load(app) == 0)


def load(server):
    return server.metric("vllm:num_requests_running") + server.metric("vllm:num_requests_waiting")


def test_a_page_needs_no_key_and_is_announced(app):
    first, second = app.request("/page"), app.request("/page")
    assert (first.status, first.headers["content-type"], first.text) == (200, "text/html", "<h1>Hello</h1>")
    assert first.headers["x-request-id"] != second.headers["x-request-id"]
    assert f"The page: {app.url}/page" in app.log()


def test_only_the_open_method_of_a_path_is_open(app):
    assert app.request("/page", {}).status == 401
    streamed = app.request("/page", {}, headers=BEARER)
    assert (streamed.status, streamed.text) == (201, "one\ntwo\n")
    assert app.request("/page", method="DELETE").headers["allow"] == "GET, POST"


def test_an_open_route_cannot_call_those_behind_the_key(app):
    assert app.request("/open-models").status == 500
    assert app.request("/other/models").status == 401
    assert app.request("/other/models", headers=BEARER).json() == {"names": ["polly"]}


def test_a_built_in_route_cannot_be_taken(app):
    assert app.request("/v1/models").status == 401
    assert "The plugin other cannot add GET /v1/models" in app.log()


def test_the_key_header_works_on_its_own_route_alone(app):
    for headers in (KEY, BEARER):
        assert app.request(SAY, {"max_tokens": 3}, headers=headers).json() == {"said": "aaa"}
    assert app.request("/v1/models", headers=KEY).status == 401


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        ({}, {}, 401, "invalid_api_key"),
        ({}, {"x-api-key": "wrong"}, 401, "invalid_api_key"),
        (None, KEY, 405, "method_not_allowed"),
        ({"text": "a" * 20_000}, KEY, 413, "limit_exceeded"),
        (b"{", KEY, 400, None),
        ({"guided_regex": "(", "stream": True}, KEY, 400, "invalid_constraint"),
        ({"n": 10_000}, KEY, 400, "limit_exceeded"),
        ({"fault": "early", "stream": True, **ENDLESS}, KEY, 500, "internal_error"),
    ],
)
def test_every_error_has_the_dialects_shape_and_is_counted(app, body, headers, status, code):
    before = app.metric("core_http_requests_total", route=SAY, status=status)
    answer = app.request(SAY, body, headers=headers)
    assert (answer.status, answer.json()["type"]) == (status, "error")
    assert code in (None, answer.json()["why"])
    assert app.metric("core_http_requests_total", route=SAY, status=status) == before + 1


def test_a_stream_has_named_events_and_no_openai_ending(app):
    answer = app.request(SAY, {"stream": True, "max_tokens": 5}, headers=KEY)
    assert answer.text.startswith("event: begin\n")
    assert "".join(event.get("text", "") for event in answer.events()) == "aaaaa"
    assert "[DONE]" not in answer.text


def test_a_failure_in_a_stream_is_its_last_event_and_stops_the_generation(app):
    answer = app.request(SAY, {"stream": True, "fault": "late", **ENDLESS}, headers=KEY)
    assert answer.events() == [{"type": "begin"}, {"type": "error", "why": "internal_error", "where": None}]


@pytest.mark.parametrize("stream", [True, False])
def test_calls_fill_the_queue_and_end_when_the_client_leaves(app, stream):
    before = app.metric("core_http_requests_total", route=SAY, status=499)
    with ExitStack() as clients:
        clients.enter_context(closing(begin(app, SAY, {"stream": stream, "n": 3, **ENDLESS}, KEY)))
        wait_until(lambda: load(app) == 3)
        assert app.request(SAY, {"max_tokens": 1}, headers=KEY).json()["why"] == "overloaded"
        assert app.request("/page").status == 200
    wait_until(lambda: app.metric("core_http_requests_total", route=SAY, status=499) == before + 1)
