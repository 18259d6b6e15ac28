"""What each setting does to a real model's output. test_spellings.py maps every spelling onto these."""

import asyncio
import json
import logging
import re
import subprocess
from contextlib import closing, contextmanager

import pytest

from socore import Service
from socore._cli import main
from tests.config.launch import parse
from tests.live import running_server, serve_command
from tests.support import MODEL

pytestmark = pytest.mark.slow

PERSON = {
    "type": "object",
    "properties": {"name": {"enum": ["Ada"]}, "adult": {"type": "boolean"}},
    "required": ["name", "adult"],
}
ONE_LINE = r'\{"name": "Ada", "adult": (true|false)\}'
UNIQUE = {
    "type": "array",
    "items": {"type": "integer", "minimum": 0, "maximum": 9999},
    "maxItems": 9,
    "uniqueItems": True,
}
GRAMMAR = 'root ::= "yes" | "no"'
KEY = {"Authorization": "Bearer hunter2"}


def chat(constraint=None, **fields):
    messages = [{"role": "user", "content": "Describe Ada, who is 36, in JSON."}]
    return {
        "messages": messages,
        "temperature": 0,
        "max_tokens": 48,
        "structured_outputs": constraint,
        **fields,
    }


def text(reply):
    return reply["choices"][0]["message"]["content"]


@pytest.fixture(scope="module")
def favouring(vocabulary):
    """A `logit_bias` that makes the model write these tokens wherever the constraint lets it."""
    return lambda *tokens: {
        str(vocabulary.tokens.index(token.encode())): 100 - rank * 30 for rank, token in enumerate(tokens)
    }


@contextmanager
def launched(flags):
    """Yield a function that chats with a service in this process, which is quicker to start than a server."""
    with closing(Service(*parse(f"{MODEL} {flags}"))) as service, asyncio.Runner() as runner:

        def ask(*constraint, **fields):
            body = json.dumps(chat(*constraint, **fields)).encode()
            return json.loads(runner.run(service.handle("POST", "/v1/chat/completions", {}, body)).body)

        yield ask


def test_the_defaults_that_the_other_tests_depart_from(server, favouring):
    def ask(*constraint, **fields):
        return server.request("/v1/chat/completions", chat(*constraint, **fields)).json()

    assert "\n" in text(ask({"json": PERSON}, logit_bias=favouring("\n"), max_tokens=4))
    assert json.loads(text(ask({"json": PERSON}, logit_bias=favouring(",")))).keys() == {"name", "adult"}
    assert ask({"json": UNIQUE}, max_tokens=2)["structured_output"]["checked_on_text"] == ["uniqueItems"]
    assert ask(max_tokens=1)["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    assert ask({"json": PERSON}, max_tokens=3)["choices"][0]["finish_reason"] == "length"


class TestAnOldLaunchScript:
    @pytest.fixture(scope="class")
    @staticmethod
    def old(tmp_path_factory):
        template = tmp_path_factory.mktemp("old") / "template.jinja"
        template.write_bytes(b"\xef\xbb\xbf{{ messages[-1].content }}\r\n")
        flags = (
            "--guided-decoding-backend guidance:disable-any-whitespace,no-fallback --served-model-name a b "
            f"--max_model_len 128 --no-enable-prefix-caching --chat-template {template} --block-size 4"
        )
        with running_server(*flags.split(), env={"VLLM_API_KEY": "hunter2"}) as server:
            yield server

    def ask(self, server, *constraint, **fields):
        return server.request("/v1/chat/completions", chat(*constraint, **fields), headers=KEY).json()

    def test_json_is_on_one_line(self, old, favouring):
        assert re.fullmatch(ONE_LINE, text(self.ask(old, {"json": PERSON}, logit_bias=favouring("\n"))))

    def test_what_the_backend_cannot_enforce_is_refused_by_name(self, old):
        message = self.ask(old, {"json": {"properties": {"tags": UNIQUE}}})["error"]["message"]
        assert all(part in message for part in ("guidance", "uniqueItems", "/properties/tags"))

    def test_names_key_length_template_and_cache(self, old):
        assert old.request("/v1/models").status == 401
        models = old.request("/v1/models", headers=KEY).json()["data"]
        assert [(one["id"], one["max_model_len"]) for one in models] == [("a", 128), ("b", 128)]
        bare = old.request("/tokenize", {"prompt": chat()["messages"][0]["content"]}, headers=KEY).json()
        usages = [self.ask(old, model="b", max_tokens=1)["usage"] for _ in range(2)]
        assert usages[1]["prompt_tokens"] == bare["count"]
        assert usages[1]["prompt_tokens_details"]["cached_tokens"] == 0

    def test_the_log_warns_once_and_has_the_resolved_settings_without_the_key(self, old):
        log = old.log()
        assert log.count("is deprecated") == 1
        (entry,) = map(json.loads, re.findall(r"Loaded \S+: (\{.*)", log))
        assert entry["settings"]["structured_outputs_config"]["disable_fallback"] is True
        assert "guidance" in entry["backends"]
        assert entry["platform"]
        assert "hunter2" not in log


def test_a_named_backend_with_its_options_and_open_objects(favouring, caplog):
    flags = (
        "--structured-outputs-config.backend outlines --no-guided-decoding-disable-additional-properties "
        "--structured-outputs-config.backend-options.outlines.max-whitespace 2"
    )
    with caplog.at_level("INFO", "socore"), launched(flags) as ask:
        spaced = ask({"json": PERSON | {"additionalProperties": False}}, logit_bias=favouring("\n"))
        assert spaced["structured_output"]["backend"] == "outlines"
        assert max(map(len, re.findall(r"\s+", text(spaced)))) == 2

        fallen_back = ask({"grammar": GRAMMAR})
        assert text(fallen_back) in ("yes", "no")
        assert "outlines" in fallen_back["structured_output"]["fallback_reason"]
        assert "outlines" in caplog.text.partition("Loaded")[2].partition("\n")[2]

        open_ended = ask({"json": PERSON, "on_override": "report"}, logit_bias=favouring(","))
        assert re.search(r"(true|false)\s*,", text(open_ended))


def test_no_additional_properties_closes_what_a_file_opened(favouring, tmp_path):
    (tmp_path / "open.yaml").write_text(
        "structured-outputs-config: {disable-additional-properties: false, finish-within-budget: true}"
    )
    flags = (
        f"--config {tmp_path}/open.yaml --guided-decoding-backend auto:no-additional-properties "
        "--no-structured-outputs-config.text-checks --reasoning-parser deepseek_r1 "
        "--structured-outputs-config.enable-in-reasoning --no-enable-auto-tool-choice"
    )
    with launched(flags) as ask:
        reply = ask({"json": PERSON}, logit_bias=favouring(","))
        assert json.loads(text(reply)).keys() == {"name", "adult"}
        assert not reply["choices"][0]["message"].get("reasoning")
        assert "uniqueItems" in ask({"json": UNIQUE})["error"]["message"]

        steered = ask(
            {"json": {"type": "array", "items": {"const": 1}, "minItems": 1}},
            logit_bias=favouring(","),
            max_tokens=12,
        )
        assert (steered["choices"][0]["finish_reason"], steered["structured_output"]["steered"]) == (
            "stop",
            True,
        )

        tools = [{"type": "function", "function": {"name": "wave"}}]
        assert ask(tools=tools)["error"]["param"] == "tool_choice"


def test_a_reasoning_parser_lets_the_model_think_and_a_seed_repeats_its_thoughts():
    def two_messages():
        with launched("--reasoning-parser deepseek_r1 --seed 7") as ask:
            replies = [ask({"grammar": GRAMMAR}, thinking_token_budget=8, temperature=1.5) for _ in range(2)]
        return [reply["choices"][0]["message"] for reply in replies]

    first, second = two_messages()
    assert first["content"] in ("yes", "no")
    assert first["reasoning"] != second["reasoning"]
    assert two_messages() == [first, second]


def test_a_wrong_name_stops_start_up_before_the_model_is_looked_for():
    command = serve_command("--guided-decoding-backend", "guidanse", model="/no/such/model")
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.splitlines()[-1].startswith("core: error: No backend named 'guidanse'")
    assert "Did you mean 'guidance'?" in ended.stderr


@pytest.mark.parametrize(("flags", "logged"), [([], ["ready", "odd"]), (["--log-level", "WARNING"], ["odd"])])
def test_the_log_level(flags, logged, caplog, monkeypatch):
    def serve(*_):
        logging.getLogger("socore.server").info("ready")
        logging.getLogger("socore.server").warning("odd")
        return 0

    monkeypatch.setattr("socore._server.serve", serve)
    with caplog.at_level("DEBUG", "socore"):
        assert main(["serve", *flags]) == 0
    assert caplog.messages == logged
