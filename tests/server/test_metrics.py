from importlib.metadata import version

from prometheus_client.parser import text_string_to_metric_families

from tests.server.asking import CHAT, FRUIT, ask, chat_body
from tests.support import MODEL, ROOT


def test_health_version_and_models(server, client):
    assert server.request("/health").status == 200
    assert server.request("/version").json() == {"version": version("core")}
    assert [(model.id, model.max_model_len) for model in client.models.list()] == [(MODEL, 8192)]


def test_cors_is_off_by_default(server):
    answer = server.request("/v1/models", headers={"Origin": "https://app.example"})
    assert "access-control-allow-origin" not in answer.headers


def growth(server, action, *names, **labels):
    before = [server.metric(name, **labels) for name in names]
    action()
    return [server.metric(name, **labels) - old for name, old in zip(names, before, strict=True)]


def test_token_counters_and_latencies_follow_usage(server, client):
    replies = []
    grown = growth(
        server,
        lambda: replies.append(ask(client, guided_json=FRUIT)),
        "vllm:prompt_tokens_total",
        "vllm:generation_tokens_total",
        "vllm:e2e_request_latency_seconds_count",
        "vllm:time_to_first_token_seconds_count",
        "core_forced_tokens_total",
        "core_mask_seconds_total",
        model_name=MODEL,
    )
    assert grown[:4] == [replies[0].usage.prompt_tokens, replies[0].usage.completion_tokens, 1, 1]
    assert all(grown[4:])


def test_cache_hits_have_queries_to_be_divided_by(server, client):
    replies = []
    grown = growth(
        server,
        lambda: replies.extend(ask(client, max_tokens=1).usage for _ in range(2)),
        "vllm:prefix_cache_hits_total",
        "vllm:prefix_cache_queries_total",
    )
    assert grown[0] == sum(usage.prompt_tokens_details.cached_tokens for usage in replies) > 0
    assert grown[1] == sum(usage.prompt_tokens for usage in replies)


def test_compiles_hits_fallbacks_and_refusals_are_counted_by_backend(server):
    def send(backend):
        body = chat_body(guided_grammar='root ::= "counted"', guided_decoding_backend=backend)
        return lambda: server.request(CHAT, body)

    names = ("core_compile_seconds_count", "core_compile_cache_hits_total", "core_fallbacks_total")
    assert growth(server, send("outlines"), *names, backend="guidance") == [1, 0, 1]
    assert growth(server, send("outlines"), *names, backend="guidance") == [0, 1, 1]
    assert growth(server, send("outlines:no-fallback"), "core_refusals_total", backend="outlines") == [1]


def test_repairs_are_counted(server, client):
    schema = {
        "type": "array",
        "items": {"type": "integer"},
        "minItems": 2,
        "maxItems": 2,
        "uniqueItems": True,
    }
    replies = []
    grown = growth(
        server,
        lambda: replies.append(ask(client, "Repeat: [7, 7]", guided_json=schema)),
        "core_repairs_total",
    )
    assert grown == [replies[0].structured_output["repairs"]]
    assert grown[0] > 0


def test_a_request_cannot_make_a_label_value(server):
    server.request("/Rosebud")
    server.request("/v1/models/Rosebud")
    server.request(CHAT, chat_body(model="Rosebud"))
    server.request(CHAT, chat_body(guided_regex="a", guided_decoding_backend="Rosebud"))
    assert "Rosebud" not in server.request("/metrics").text


def test_the_manual_lists_every_metric(server):
    manual = (ROOT / "docs/operations.md").read_text()
    names = [family.name for family in text_string_to_metric_families(server.request("/metrics").text)]
    ours = [name for name in names if name.startswith(("vllm:", "core_")) and not name.endswith("_created")]
    assert len(ours) > 20
    assert [name for name in ours if f"`{name}" not in manual] == []
