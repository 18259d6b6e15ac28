"""The YAML file, the environment, dicts and keywords."""

import json
import pickle
import re

import attrs
import pytest

from socore import ConfigError, EngineArgs, FrontendArgs, StructuredOutputsConfig, split_settings
from socore._config.files import read_json, read_json_lines
from tests.config.launch import parse
from tests.support import ROOT

CLEAN = """\
model: some/model
served-model-name: [café, "1.10"]
api-key: 0123
max-model-len: 8K
enforce-eager: true
tokenizer:
structured-outputs-config:
  backend: xgrammar
  disable-any-whitespace: yes
  backend-options:
    xgrammar:
      max-threads: 2
"""
EXPECTED = (
    EngineArgs(
        model="some/model",
        max_model_len=8192,
        enforce_eager=True,
        structured_outputs_config=StructuredOutputsConfig(
            backend="xgrammar",
            disable_any_whitespace=True,
            backend_options={"xgrammar": {"max_threads": "2"}},
        ),
    ),
    FrontendArgs(served_model_name=("café", "1.10"), api_key=("0123",)),
)


@pytest.fixture
def config(tmp_path):
    def write(content):
        path = tmp_path / "server.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return f"--config {path}"

    return write


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("-", "_"),
        "# A comment\n---\n" + CLEAN.rstrip(),
    ],
    ids=["clean", "crlf", "bom", "underscores", "comment"],
)
def test_a_file_gives_the_same_however_it_was_saved(config, content):
    assert parse(config(content)) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "guided-decoding-backend: xgrammar:no-fallback",
        "guided_decoding_backend: xgrammar\nguided_decoding_disable_fallback: true",
        """structured-output-config: '{"backend": "xgrammar", "disable_fallback": true}'""",
        "structured-outputs-config.backend: xgrammar\nstructured-outputs-config.disable-fallback: True",
        '{"structured_outputs_config": {"backend": "xgrammar", "disable_fallback": true}}',
    ],
)
def test_a_file_takes_every_spelling(config, content):
    expected = StructuredOutputsConfig(backend="xgrammar", disable_fallback=True)
    assert parse(config(content))[0].structured_outputs_config == expected


@pytest.mark.parametrize(
    "name",
    [
        "no-enable-prefix-caching",
        "no_enable_speculation",
        "no-structured-outputs-config.disable-additional-properties",
        "no-guided-decoding-disable-additional-properties",
    ],
)
def test_a_file_takes_the_negative_of_a_flag(config, name):
    assert parse(config(f"{name}: true")) == parse(f"--{name}") != parse("")
    assert parse(config(f"{name}: false")) == parse("")


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "---\n"])
def test_an_empty_file_sets_nothing(config, content):
    assert parse(config(content)) == (EngineArgs(), FrontendArgs())


def test_flags_win_over_the_file_and_the_file_over_the_environment(config, monkeypatch):
    monkeypatch.setenv("CORE_MAX_MODEL_LEN", "100")
    monkeypatch.setenv("CORE_SEED", "7")
    monkeypatch.setenv("CORE_PORT", "tcp://10.0.0.1:80")  # As Kubernetes sets it for a service named core.
    engine, frontend = parse(f"other --port 1 {config(CLEAN)} --guided-decoding-backend guidance --api-key k")
    assert (engine.model, engine.max_model_len, engine.seed) == ("other", 8192, 7)
    assert (frontend.port, frontend.api_key) == (1, ("k",))
    assert engine.structured_outputs_config == attrs.evolve(
        EXPECTED[0].structured_outputs_config, backend="guidance"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("port: 1\nhost: [a\nseed: 1\n", "server.yaml, line 3: not valid YAML"),
        ("port: 1\n\tseed: 1\n", "server.yaml, line 2: not valid YAML"),
        ("port: 1\nseed: \x00\n", "server.yaml, line 2: not valid YAML"),
        ("port: 1\nmodle: a\n", "server.yaml, line 2: modle: unknown setting. Did you mean 'model'?"),
        ("\r\n\r\nport: many\r\n", "server.yaml, line 3: port must be a whole number, not 'many'"),
        (
            "structured-outputs-config:\n  backend: a\n  max-repairs: -1\n",
            "line 3: max-repairs must be at least 0",
        ),
        ("port: 1\nport: 2\n", "line 1: port conflicts with"),
        ("no-enforce-eager: maybe\n", "line 1: no-enforce-eager must be true or false"),
        ("no-port: true\n", "line 1: no-port must be a whole number"),
        ("enforce-eager: true\nno-enforce-eager: true\n", "line 1: enforce-eager conflicts with"),
        ("- port\n", "server.yaml, line 1: expected lines such as"),
        ("api-key: &a [*a]\n", "nested too deeply"),
        ("a: &a {b: *a}\n", "nested too deeply"),
        (b"port: 1\nhost: caf\xe9\n", "server.yaml, line 2: the file is not UTF-8"),
        ("port: 1".encode("utf-16"), "server.yaml, line 1: the file is not UTF-8"),
    ],
)
def test_a_malformed_file_gets_its_name_and_line(config, content, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        parse(config(content))


def test_a_missing_file_is_named():
    with pytest.raises(ConfigError, match=r"Cannot read absent\.yaml: No such file"):
        parse("--config absent.yaml")


def test_json_files_with_a_bom_or_a_fault(tmp_path):
    path = tmp_path / "schema.json"
    path.write_bytes(b'\xef\xbb\xbf{\r\n"type": "string"\r\n}\r\n')
    assert read_json(path) == {"type": "string"}
    path.write_text('{\n"type": string\n}')
    with pytest.raises(ConfigError, match=r"schema\.json, line 2, column 9"):
        read_json(path)
    path.write_text('{}\n\n{"a": "\u2028"}\n{\n')
    first, third, fourth = read_json_lines(path)
    assert [(line.number, line.value) for line in (first, third)] == [(1, {}), (3, {"a": "\u2028"})]
    assert (fourth.number, fourth.problem.partition(":")[0]) == (4, "is not valid JSON")


def test_the_environment(monkeypatch, caplog):
    variables = {
        "VLLM_API_KEY": "secret",
        "CORE_SERVED_MODEL_NAME": '["a", "b"]',
        "CORE_ENABLE_PREFIX_CACHING": "0",
        "CORE_STRUCTURED_OUTPUTS_CONFIG": '{"max_repairs": 2}',
        "CORE_STRUCTURED_OUTPUTS_CONFIG_BACKEND": "outlines",
        "CORE_HOST": "",
        "CORE_MAX_MODEL_LENN": "5",
        "CORE_PEER_ID": "another program's",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    config = StructuredOutputsConfig(max_repairs=2, backend="outlines")
    assert parse("") == (
        EngineArgs(enable_prefix_caching=False, structured_outputs_config=config),
        FrontendArgs(api_key=("secret",), served_model_name=("a", "b")),
    )
    assert caplog.messages == ["CORE_MAX_MODEL_LENN is not a setting. Did you mean CORE_MAX_MODEL_LEN?"]


def test_keys_stay_out_of_descriptions_and_errors(monkeypatch):
    frontend = FrontendArgs(api_key="hunter2")
    monkeypatch.setenv("CORE_API_KEY", "hunter2")
    monkeypatch.setenv("VLLM_API_KEY", "hunter3")
    with pytest.raises(ConfigError, match="CORE_API_KEY conflicts with VLLM_API_KEY") as conflict:
        parse("")
    with pytest.raises(ConfigError) as malformed:
        FrontendArgs(api_key='["hunter2"')
    assert frontend.to_dict()["api_key"] == ["***"]
    assert "hunter" not in f"{frontend!r} {conflict.value} {malformed.value}"


def test_a_host_splits_one_dict():
    settings = {
        "port": 1,
        "max-num-seqs": 2,
        "guided_decoding_backend": "outlines",
        "reasoning_parser": "qwen3",
    }
    config = {"backend": "outlines", "reasoning_parser": "qwen3"}
    assert split_settings(settings) == (
        EngineArgs(max_num_seqs=2, structured_outputs_config=config),
        FrontendArgs(port=1),
    )
    with pytest.raises(ConfigError, match="port: unknown setting"):
        EngineArgs.from_dict(settings)


def test_keywords_are_checked_like_flags():
    assert EngineArgs(max_model_len="1k", model=ROOT) == EngineArgs(max_model_len=1000, model=str(ROOT))
    for wrong in ({"max_num_seqs": True}, {"max_num_seqs": 1.5}, {"enforce_eager": 2}, {"model": 5}):
        with pytest.raises(ConfigError, match=f"{next(iter(wrong))} must be"):
            EngineArgs(**wrong)


def test_settings_are_frozen_values_that_travel():
    engine = EXPECTED[0]
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        engine.seed = 1
    copies = {
        pickle.loads(pickle.dumps(engine)),
        EngineArgs.from_dict(json.loads(json.dumps(engine.to_dict()))),
    }
    assert copies == {engine, EngineArgs.from_dict(attrs.asdict(engine, recurse=False))} == {engine}
