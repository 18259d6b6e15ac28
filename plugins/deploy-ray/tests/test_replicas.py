import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import openai
import psutil
import pydantic
import pytest
import yaml
from ray import serve
from ray.serve.schema import ServeDeploySchema

import socore_ray
from socore import ConfigError, split_settings
from tests.live import PATIENCE, Server, wait_until
from tests.support import MODEL, ROOT

README = (ROOT / "plugins/deploy-ray/README.md").read_text()
KEY = {"Authorization": "Bearer secret"}
CHAT = {"model": "small", "messages": [{"role": "user", "content": "Is the sky blue?"}], "temperature": 0}


class Verdict(pydantic.BaseModel):
    answer: bool


@pytest.fixture(scope="module")
def server(cluster):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = {
        "model": MODEL,
        "port": port,
        "served-model-name": "small",
        "api-key": "secret",
        "allowed-origins": "https://app.example",
        "max-body-size": "64K",
        "structured-outputs-config.compile-workers": 1,
    }
    socore_ray.run(*split_settings(settings), num_replicas=2, health_check_period_s=1)
    return Server(f"http://127.0.0.1:{port}", None, None)


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="secret", max_retries=0, timeout=PATIENCE) as one:
        yield one


def replicas():
    """The process ids of the replicas that Ray counts as running."""
    details = serve.context._get_global_client().get_serve_details()
    found = details["applications"]["core"]["deployments"]["core"]["replicas"]
    return {replica["pid"] for replica in found if replica["state"] == "RUNNING"}


def metrics_of_both(server):
    """Each replica counts for itself. Ray picks the less busy one, so it takes a burst to reach both."""
    pages = {}

    def both():
        for answer in pool.map(server.request, ["/metrics"] * 16):
            pages[re.search(r"^\S+_created\S* (\S+)$", answer.text, re.MULTILINE)[1]] = answer.text
        return len(pages) == 2

    with ThreadPoolExecutor(16) as pool:
        wait_until(both)
    return "".join(pages.values())


def running(server):
    values = re.findall(r"^vllm:num_requests_running\S* (\S+)$", metrics_of_both(server), re.MULTILINE)
    return sum(map(float, values))


def test_the_cluster_uses_loopback_alone(server):
    processes = psutil.Process().children(recursive=True)
    sockets = [one for one in psutil.net_connections() if one.pid in {process.pid for process in processes}]
    addresses = {address.ip for one in sockets for address in (one.laddr, one.raddr) if address}
    assert replicas() <= {one.pid for one in sockets}
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_sdk_parses_and_streams(client):
    whole = client.chat.completions.parse(**CHAT, response_format=Verdict)
    with client.chat.completions.stream(**CHAT, response_format=Verdict) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
    assert isinstance(whole.choices[0].message.parsed, Verdict)
    assert "".join(deltas) == whole.choices[0].message.content
    assert len(deltas) > 1


def test_the_routes_and_guards_are_the_servers(server):
    assert server.request("/health").status == 200
    assert server.request("/v1/models").json()["error"]["code"] == "invalid_api_key"
    assert server.request("/v1/models", headers=KEY).json()["data"][0]["id"] == "small"
    assert server.request("/tokenize", {"prompt": "Hello"}, headers=KEY).json()["count"] == 1
    assert server.request("/tokenize", {"prompt": "a" * 70_000}, headers=KEY).status == 413
    refused = server.request("/v1/chat/completions", CHAT | {"guided_regex": "("}, headers=KEY)
    assert (refused.status, refused.json()["error"]["param"]) == (400, "guided_regex")


def test_a_foreign_host_or_origin_is_refused(server):
    for header, code in (("Host", "host_not_allowed"), ("Origin", "origin_not_allowed")):
        refused = server.request("/tokenize", {"prompt": "Hi"}, headers=KEY | {header: "other.example"})
        assert (refused.status, refused.json()["error"]["code"]) == (403, code)


def test_a_plugins_routes_are_served_and_guarded(server):
    assert server.request("/page").text == "<h1>Hello</h1>"
    assert server.request("/other/say", {}).json()["why"] == "invalid_api_key"
    body = {"stream": True, "guided_choice": ["fine"]}
    events = server.request("/other/say", body, headers={"x-api-key": "secret"}).events()
    assert "".join(event.get("text", "") for event in events) == "fine"


def test_only_the_allowed_origin_passes_a_preflight(server):
    def allowed(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        answer = server.request("/v1/chat/completions", headers=headers, method="OPTIONS")
        return answer.headers.get("access-control-allow-origin")

    assert allowed("https://app.example") == "https://app.example"
    assert allowed("https://other.example") is None


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/other/say"])
def test_a_client_that_leaves_stops_its_generation(server, path, stream):
    connection = HTTPConnection(server.url.removeprefix("http://"))
    endless = CHAT | {"stream": stream, "ignore_eos": True, "max_tokens": 8000}
    before = gone(server)
    connection.request("POST", path, json.dumps(endless), KEY)
    wait_until(lambda: running(server) == 1)
    connection.close()
    wait_until(lambda: running(server) == 0)
    assert gone(server) == before + 1


def gone(server):
    counts = re.findall(r'^\S+_total\{.*"499".*\} (\S+)$', metrics_of_both(server), re.MULTILINE)
    return sum(map(float, counts))


def test_service_goes_on_when_a_replica_is_killed_under_load(client):
    stop, answers, failures = threading.Event(), [], []

    def load():
        while not stop.is_set():
            try:
                reply = client.chat.completions.parse(**CHAT, response_format=Verdict)
                answers.append(reply.choices[0].message.parsed)
            except openai.APIError as error:
                failures.append(error)

    victim, survivor = replicas()
    workers = psutil.Process(victim).children(recursive=True)
    clients = 4
    with ThreadPoolExecutor(clients) as pool:
        loads = [pool.submit(load) for _ in range(clients)]
        try:
            wait_until(lambda: len(answers) >= 8)
            psutil.Process(victim).kill()
            at_the_kill = len(answers)
            wait_until(lambda: len(answers) >= at_the_kill + 12)
        finally:
            stop.set()
    assert [one.result() for one in loads] == [None] * clients
    assert len(failures) <= clients, "only the requests that were inside the dead replica may fail"
    assert all(isinstance(answer, Verdict) for answer in answers)

    wait_until(lambda: len(replicas() - {victim}) == 2)
    assert survivor in replicas()
    wait_until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in workers))


def test_the_documented_config_file_builds(cluster):
    text = re.search(r"```yaml\n(.*?)```", README, re.DOTALL)[1]
    (application,) = ServeDeploySchema.model_validate(yaml.safe_load(text)).applications
    assert application.import_path == "socore_ray:build_app"
    deployment = socore_ray.build_app(application.args)._bound_deployment
    engine_args, frontend_args = deployment.init_args
    assert deployment.name == application.deployments[0].name
    assert (engine_args.max_num_seqs, frontend_args.served_model_name) == (32, ("small",))


def test_the_documented_python_passes_its_address_and_options_to_serve(cluster, monkeypatch):
    started, applications = {}, []
    monkeypatch.setattr(serve, "start", lambda http_options: started.update(http_options))
    monkeypatch.setattr(serve, "run", lambda application, name: applications.append(application))
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], {})
    assert (started["host"], started["port"]) == ("127.0.0.1", 8000)
    assert [one._bound_deployment.num_replicas for one in applications] == [2]


def test_a_key_in_the_environment_reaches_the_replicas(cluster, monkeypatch):
    monkeypatch.setenv("CORE_API_KEY", "secret")
    assert socore_ray.build_app({})._bound_deployment.init_args[1].api_key == ("secret",)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"port": 9000}, "set `port` under `http_options`"), ({"modle": "x"}, "Did you mean 'model'")],
)
def test_a_setting_that_would_be_ignored_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        socore_ray.build_app(settings)
