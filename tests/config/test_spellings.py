"""Each spelling gives exactly the settings that test_effects.py shows at work."""

import itertools
import re

import pytest

from socore import ConfigError, EngineArgs, FrontendArgs, StructuredOutputsConfig
from tests.config.launch import parse, structured
from tests.support import ROOT

SWITCHES = ("disable_fallback", "disable_any_whitespace", "disable_additional_properties")


@pytest.mark.parametrize(
    "flags",
    [
        """--structured-outputs-config '{"backend": "xgrammar"}'""",
        """--structured-output-config '{"backend": "xgrammar"}'""",
        """--structured_outputs_config='{"backend": "xgrammar"}'""",
        "--structured-outputs-config.backend xgrammar",
        "--structured-outputs-config.backend=xgrammar",
        "--structured-output-config.backend xgrammar",
        "--guided-decoding-backend xgrammar",
        "--guided_decoding_backend=xgrammar",
        "--guided-decoding-backend xgrammar --structured-outputs-config.backend xgrammar",
        "--structured-outputs-config.backend outlines --structured-outputs-config.backend xgrammar",
    ],
)
def test_naming_a_backend(flags):
    assert structured(flags) == StructuredOutputsConfig(backend="xgrammar")


@pytest.mark.parametrize("key", SWITCHES)
@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        ("--structured-outputs-config.KEY", True),
        ("--structured-outputs-config.KEY true", True),
        ("--structured-outputs-config.KEY=False", False),
        ("--structured-output-config.KEY 0", False),
        ("--no-structured-outputs-config.KEY", False),
        ("""--structured-outputs-config '{"KEY": true}'""", True),
        ("""--structured-outputs-config '{"KEY": false}'""", False),
        ("--guided-decoding-KEY", True),
        ("--guided-decoding-KEY True", True),
        ("--guided-decoding-KEY=true", True),
        ("--guided-decoding-KEY false", False),
        ("--no-guided-decoding-KEY", False),
        ("--guided-decoding-KEY --no-guided-decoding-KEY", False),
    ],
)
def test_switches(key, spelling, value):
    for written in (key, key.replace("_", "-")):
        assert structured(spelling.replace("KEY", written)) == StructuredOutputsConfig(**{key: value})


def test_options_of_the_old_backend_flag_in_any_combination():
    keys = dict(
        zip(("no-fallback", "disable-any-whitespace", "no-additional-properties"), SWITCHES, strict=True)
    )
    for count in (1, 2, 3):
        for options in itertools.permutations(keys, count):
            expected = StructuredOutputsConfig(backend="guidance", **{keys[one]: True for one in options})
            assert structured(f"--guided-decoding-backend guidance:{','.join(options)}") == expected


def test_old_and_new_spellings_add_up():
    config = structured(
        "--guided-decoding-backend auto:no-fallback --guided-decoding-disable-any-whitespace "
        """--structured-output-config '{"enable_in_reasoning": true}' --reasoning-parser qwen3"""
    )
    assert config == StructuredOutputsConfig(
        disable_fallback=True, disable_any_whitespace=True, enable_in_reasoning=True, reasoning_parser="qwen3"
    )


@pytest.mark.parametrize(
    "flags",
    [
        """--structured-outputs-config '{"backend_options": {"a-b": {"c_d": "4", "e": "true"}}}'""",
        """--structured-outputs-config.backend-options '{"a_b": {"c-d": "4", "e": "true"}}'""",
        """--structured-outputs-config.backend_options.a-b '{"c_d": "4", "e": "true"}'""",
        "--structured-outputs-config.backend_options.a-b.c_d 4 "
        "--structured-output-config.backend-options.a_b.e",
    ],
)
def test_backend_options(flags):
    options = structured(flags).backend_options
    assert options["a-b"] == options["a_b"] == {"c_d": "4", "e": "true"}


def test_a_whole_launch_script():
    engine, frontend = parse(
        "--port 9000 some/model --served-model-name a b --host 0.0.0.0 --api-key k1 k2 --api-key k3 "
        """--ssl-keyfile k.pem --ssl-certfile c.pem --allowed-origins '["*"]' """
        "--tokenizer other --revision 0123 "
        "--download-dir /d --trust-remote-code --dtype half --quantization int8 --max-model-len 8K "
        "--max_num_seqs=4 --max-num-batched-tokens 2.5k --gpu-memory-utilization 0.5 --block-size 32 "
        "--no-enable-prefix-caching --enforce-eager --chat-template t.jinja --seed 0 "
        "--reasoning-parser qwen3 "
        "--tool-call-parser hermes --enable-auto-tool-choice --tensor-parallel-size 1 -tp 1"
    )
    assert frontend == FrontendArgs(
        port=9000,
        served_model_name=("a", "b"),
        host="0.0.0.0",
        api_key=("k1", "k2", "k3"),
        ssl_keyfile="k.pem",
        ssl_certfile="c.pem",
        allowed_origins=("*",),
    )
    assert engine == EngineArgs(
        model="some/model",
        tokenizer="other",
        revision="0123",
        download_dir="/d",
        trust_remote_code=True,
        dtype="float16",
        quantization="int8",
        max_model_len=8192,
        max_num_seqs=4,
        max_num_batched_tokens=2500,
        gpu_memory_utilization=0.5,
        block_size=32,
        enable_prefix_caching=False,
        enforce_eager=True,
        chat_template="t.jinja",
        seed=0,
        tool_call_parser="hermes",
        structured_outputs_config=StructuredOutputsConfig(reasoning_parser="qwen3"),
    )


@pytest.mark.parametrize(
    "flags", ["m", "--model m", "m --model m", "--enforce-eager m", "--port 1 m --seed -1"]
)
def test_naming_the_model(flags):
    assert parse(flags)[0].model == "m"


@pytest.mark.parametrize(
    ("size", "value"),
    [("8k", 8000), ("8K", 8192), ("1.5m", 1_500_000), ("2G", 2**31), ("1GiB", 2**30), ("auto", None)],
)
def test_sizes(size, value):
    assert parse(f"--kv-cache-memory-bytes {size}")[0].kv_cache_memory_bytes == value


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--guided-decoding-backend xgrammar --structured-outputs-config.backend guidance",
            "--guided-decoding-backend conflicts with --structured-outputs-config.backend "
            "('xgrammar' and 'guidance')",
        ),
        (
            """--structured-outputs-config '{"disable_fallback": false}' """
            "--guided-decoding-backend a:no-fallback",
            "(disable_fallback) conflicts with --guided-decoding-backend (disable_fallback)",
        ),
        ("--reasoning-parser a --structured-outputs-config.reasoning_parser b", "conflicts with"),
        ("a --model b", "the argument MODEL conflicts with --model"),
        ("--guided-decoding-backend a:no-falback", "option 'no-falback'. Did you mean 'no-fallback'?"),
        ("--guided-decoding-backend :no-fallback", "names no backend"),
        ("--structured-outputs-config.bakend a", "unknown key 'bakend'. Did you mean 'backend'?"),
        (
            """--structured-outputs-config '{"disable_whitespace": 1}'""",
            "Did you mean 'disable_any_whitespace'?",
        ),
        ("--structured-outputs-config '{backend: a}'", "must be a JSON object (Expecting property name"),
        ("--structured-outputs-config '[]'", "must be a JSON object"),
        ("--structured-outputs-config.backend-options.a 1", "must be a JSON object"),
        ("--port 70000", "--port must be at most 65535, not '70000'"),
        ("--port.x 1", "--port.x must be a whole number"),
        ("--max-num-seqs 0", "--max-num-seqs must be at least 1"),
        ("--gpu-memory-utilization 90", "above 0 and at most 1"),
        ("--gpu-memory-utilization nan", "above 0 and at most 1"),
        ("--quantization awq", "--quantization must be one of int8"),
        ("--api-key ''", "--api-key must be text that is not empty"),
        ("--tensor-parallel-size 2", "--tensor-parallel-size 2 is not supported"),
        ("--ssl-keyfile k.pem", "needs --ssl-certfile"),
    ],
)
def test_a_bad_setting_is_named(flags, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        parse(flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-model-length 8", "unknown flag --max-model-length. Did you mean '--max-model-len'?"),
        ("--enforce-eager=maybe", "--enforce-eager must be true or false"),
        ("--apikey=hunter2", "Did you mean '--api-key'?"),
    ],
)
def test_a_bad_flag_is_named(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(flags)
    error = capsys.readouterr().err
    assert message in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    "old",
    [
        "--guided-decoding-backend guidance:disable-any-whitespace,no-fallback",
        "--guided-decoding-disable-fallback",
        "--guided-decoding-disable-any-whitespace True",
        "--guided-decoding-disable-additional-properties=false",
    ],
)
def test_an_old_spelling_warns_once_with_a_replacement_that_means_the_same(old, caplog):
    config = structured(old)
    structured(old)
    (warning,) = caplog.messages
    flag, _, replacement = warning.partition(" is deprecated. Use instead: ")
    assert old.startswith(flag)
    assert structured(replacement) == config
    assert len(caplog.messages) == 1


def test_the_migration_table_is_true(caplog):
    rows = re.findall(
        r"^\| `(--guided.*?)` \| `(--.*?)` \|", (ROOT / "docs/operations.md").read_text(), re.MULTILINE
    )
    assert len(rows) >= 4
    for old, new in rows:
        assert structured(old) == structured(new)
