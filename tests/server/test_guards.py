"""Keys, CORS, limits and faults, on one server with tight settings and faulty plugins."""

import json
import re
import socket
from contextlib import ExitStack, closing

import openai
import pytest

from tests.live import running_server, wait_until
from tests.server.asking import CHAT, COMPLETIONS, ENDLESS, POSTED, begin, chat_body, connect, refusal, user
from tests.server.faulty_platform import WORD

pytestmark = pytest.mark.slow

KEY = {"Authorization": "Bearer second-key"}
ORIGIN = "https://app.example"
FLAGS = f"""
    --api-key first-key second-key --served-model-name polly org/parrot --allowed-origins {ORIGIN}
    --max-body-size 100k --max-num-seqs 2 --max-queued-requests 1 --client-timeout 1
    --reasoning-parser deepseek_r1 --allowed-hosts llm.example
"""


@pytest.fixture(scope="module")
def guarded(faulty_plugins):
    with running_server(*FLAGS.split(), env=faulty_plugins) as server:
        yield server


@pytest.fixture(autouse=True)
def unharmed(guarded):
    """Whatever a test did, every block comes back and the next request is served."""
    yield
    wait_until(lambda: load(guarded) == (0, 0) and guarded.metric("vllm:kv_cache_usage_perc") == 0)
    answer = guarded.request(COMPLETIONS, {"prompt": "Well?", "guided_choice": ["fine"]}, headers=KEY)
    assert answer.json()["choices"][0]["text"] == "fine"


def load(server):
    return server.metric("vllm:num_requests_running"), server.metric("vllm:num_requests_waiting")


def sdk(server, key):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


@pytest.mark.parametrize(
    "path", [*POSTED, "/v1/models", "/v1/models/polly", "/nowhere", "/health/../tokenize"]
)
def test_every_route_but_three_needs_a_key(guarded, path):
    for header in ("", "Bearer", "Bearer first-ke", "Bearer first-key2", "Basic first-key", "Bearer clé"):
        answer = guarded.request(path, {} if path in POSTED else None, headers={"Authorization": header})
        assert refusal(answer, 401)["code"] == "invalid_api_key"


@pytest.mark.parametrize("path", ["/health", "/version", "/metrics"])
def test_probes_need_no_key(guarded, path):
    assert guarded.request(path).status == guarded.request(path, method="HEAD").status == 200


def test_any_key_opens_any_served_name(guarded):
    for key in ("first-key", "second-key"):
        with sdk(guarded, key) as client:
            assert [model.id for model in client.models.list()] == ["polly", "org/parrot"]
            assert client.models.retrieve("org/parrot").id == "org/parrot"
            assert client.completions.create(model="org/parrot", prompt="Hi").model == "org/parrot"


def test_cors_admits_the_listed_origin_alone(guarded):
    def preflight(origin):
        asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        return guarded.request(CHAT, method="OPTIONS", headers={"Origin": origin, **asked})

    assert (preflight(ORIGIN).status, preflight(ORIGIN).headers["access-control-allow-origin"]) == (
        200,
        ORIGIN,
    )
    assert "access-control-allow-origin" not in preflight("https://other.example").headers
    for headers in (KEY, {}):
        answer = guarded.request(CHAT, chat_body(stream=True), headers=headers | {"Origin": ORIGIN})
        assert answer.headers["access-control-allow-origin"] == ORIGIN


@pytest.mark.parametrize("path", [COMPLETIONS, "/other/say", "/page", "/metrics", "/nowhere"])
def test_a_foreign_host_or_origin_is_refused_on_every_route(guarded, path):
    body = {"prompt": "Hi", "max_tokens": 1} if path in (COMPLETIONS, "/other/say") else None
    for headers, code in (
        ({"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"}, "host_not_allowed"),
        ({"Origin": "https://other.example", "Content-Type": "text/plain"}, "origin_not_allowed"),
        ({"Origin": "null", "Content-Type": "text/plain"}, "origin_not_allowed"),
    ):
        answer = guarded.request(path, body, headers=KEY | headers)
        assert (answer.status, code in answer.text) == (403, True)
    for headers in ({"Origin": guarded.url}, {"Host": "llm.example", "Origin": "https://llm.example"}):
        assert guarded.request(path, body, headers=KEY | headers).status in (200, 404)


def test_a_body_that_says_it_is_too_large_is_refused_unread(guarded):
    with closing(connect(guarded)) as connection:
        connection.request("POST", CHAT, headers=KEY | {"Content-Length": str(10**12)})
        reply = connection.getresponse()
        assert reply.status == 413
        assert "100000 bytes (--max-body-size)" in reply.read().decode()


def test_a_chunked_body_is_cut_off_at_the_limit(guarded):
    with closing(connect(guarded)) as connection:
        connection.request("POST", CHAT, iter([b" " * 60_000] * 2), KEY)
        assert connection.getresponse().status == 413


def test_a_full_queue_says_when_to_retry(guarded):
    with ExitStack() as stack:
        for n in (2, 1):
            stack.enter_context(closing(begin(guarded, CHAT, chat_body(n=n, **ENDLESS), KEY)))
        wait_until(lambda: load(guarded) == (2, 1))
        answer = guarded.request(CHAT, chat_body(), headers=KEY)
        assert "--max-queued-requests" in refusal(answer, 503)["message"]
        assert int(answer.headers["retry-after"]) > 0
        assert guarded.request("/health").status == 200


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, chat_body(**ENDLESS)),
        (COMPLETIONS, {"prompt": ["Hi", "Ho"], "temperature": 0, **ENDLESS}),
        ("/v1/responses", {"input": "Hi", "temperature": 0}),
    ],
)
def test_a_client_that_vanishes_aborts_its_jobs(guarded, path, body, stream):
    gone = guarded.metric("core_http_requests_total", status=499)
    with closing(begin(guarded, path, body | {"stream": stream}, KEY)):
        wait_until(lambda: guarded.metric("vllm:kv_cache_usage_perc") > 0)
    wait_until(lambda: guarded.metric("core_http_requests_total", status=499) == gone + 1)


def test_a_client_that_stops_reading_is_dropped_and_holds_up_no_other(guarded):
    body = {"prompt": "Hi", "temperature": 0, "stream": True, "logprobs": 20, **ENDLESS}
    with closing(connect(guarded)) as connection:
        connection.sock = socket.socket()
        # Small segments keep the kernel's buffers small, so that they soon fill.
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 256)
        connection.sock.connect((connection.host, connection.port))
        connection.request("POST", COMPLETIONS, json.dumps(body), KEY | {"X-Request-Id": "stalled"})
        wait_until(lambda: load(guarded) == (1, 0))
        assert guarded.request(CHAT, chat_body(), headers=KEY).status == 200
        wait_until(lambda: "stalled /v1/completions 499" in guarded.log())


def test_a_client_that_stops_sending_is_dropped(guarded):
    with closing(connect(guarded)) as connection:
        connection.request("POST", CHAT, b"{", KEY | {"Content-Length": "2"})
        with pytest.raises(ConnectionError):
            connection.getresponse()


@pytest.mark.parametrize("sent", [b"", b"POST /tokenize HTTP/1.1\r\nHost: a"])
def test_a_client_that_never_ends_its_headers_is_dropped(guarded, sent):
    with closing(connect(guarded)) as connection:
        connection.connect()
        connection.sock.sendall(sent)
        assert connection.sock.recv(1) == b""


@pytest.mark.parametrize(
    ("path", "body"), [(CHAT, {"messages": user("Hi")}), ("/v1/responses", {"input": "Hi"})]
)
def test_a_stream_that_fails_midway_counts_under_its_error(guarded, path, body):
    failed = guarded.metric("core_http_requests_total", route=path, status=422)
    dead_end = {"guided_regex": "[a-z]{20}[0-9]", "allowed_token_ids": [WORD], "reasoning_effort": "none"}
    answer = guarded.request(path, body | dead_end | {"stream": True}, headers=KEY)
    assert answer.status == 200
    assert [event["error"]["code"] for event in answer.events() if "error" in event] == ["no_token_allowed"]
    assert guarded.metric("core_http_requests_total", route=path, status=422) == failed + 1
    assert f"{answer.headers['x-request-id']} {path} 422 no_token_allowed" in guarded.log()


@pytest.mark.parametrize(("fault", "status"), [("raises", 400), ("killed", 400), ("a bad mask", 422)])
def test_a_plugin_that_fails_costs_that_request_alone(guarded, fault, status):
    body = {"prompt": "Hi", "guided_choice": [fault], "guided_decoding_backend": "broken:no-fallback"}
    with closing(begin(guarded, CHAT, chat_body(**ENDLESS), KEY)):
        wait_until(lambda: load(guarded) == (1, 0))
        assert "broken" in refusal(guarded.request(COMPLETIONS, body, headers=KEY), status)["message"]
        assert load(guarded) == (1, 0)


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_comes_in_both_fields_and_then_the_constraint_starts(guarded, stream):
    body = chat_body(guided_choice=["yes", "no"], thinking_token_budget=3, confidence=True, stream=stream)
    answer = guarded.request(CHAT, body, headers=KEY)
    replies = answer.events() if stream else [answer.json()]
    parts = [reply["choices"][0]["delta" if stream else "message"] for reply in replies]
    said = {
        name: "".join(part.get(name, "") for part in parts)
        for name in ("reasoning", "reasoning_content", "content")
    }
    assert said["reasoning"] == said["reasoning_content"] != ""
    assert said["content"] in replies[-1]["structured_output"]["confidence"]


def test_request_ids_are_in_the_reply_and_the_log(guarded):
    def request_id(given):
        headers = KEY | {"X-Request-Id": given}
        return guarded.request(CHAT, chat_body(stream=True), headers=headers).headers["x-request-id"]

    assert request_id("trace-1") == "trace-1"
    made = request_id("two words")
    assert re.fullmatch("[0-9a-f]{32}", made)
    assert f"{made} {CHAT} 200" in guarded.log()


def test_prompts_and_keys_stay_out_of_the_log(guarded):
    for fields in (
        {},
        {"guided_regex": "(Rosebud"},
        {"guided_json": {"type": "Rosebud"}},
        {"model": "Rosebud"},
    ):
        guarded.request(CHAT, chat_body(messages=user("Rosebud"), **fields), headers=KEY)
    guarded.request("/Rosebud", headers={"Authorization": "Bearer Rosebud"})
    assert guarded.request(CHAT, {}, headers={"Authorization": "Bearer " + "Rosebud" * 2000}).status == 400
    assert not re.search("Rosebud|first-key|second-key", guarded.log())


def test_one_log_entry_has_the_resolved_configuration(guarded):
    (entry,) = re.findall(r"Loaded \S+: (\{.*)", guarded.log())
    resolved = json.loads(entry)
    assert (resolved["platform"], resolved["backends"][0]) == ("parrot", "guidance")
    assert resolved["settings"]["structured_outputs_config"]["reasoning_parser"] == "deepseek_r1"
    assert resolved["settings"]["max_body_size"] == 100_000
