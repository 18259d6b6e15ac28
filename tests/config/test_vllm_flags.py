"""vLLM's flags that have no setting here, and what is suggested for those that are unknown."""

import json
import re
import subprocess
import sys

import pytest

from socore import ConfigError, EngineArgs, FrontendArgs, split_settings
from socore._config import resolve
from socore._config.no_op_flags import NO_OP_FLAGS
from tests.config.launch import parse
from tests.support import ROOT


@pytest.fixture(autouse=True)
def _nothing_warned_yet():
    resolve._warn_once.cache_clear()


@pytest.mark.parametrize(
    "flags",
    [
        "--kv-cache-dtype auto",
        "--pipeline-parallel-size 1",
        "-pp 1",
        "--tokenizer_mode=auto",
        "--enable-chunked-prefill",
        "--enable-chunked-prefill True",
        "--disable-log-requests",
        "--no-enable-log-requests",
        "--swap-space 16",
        "--cpu-offload-gb 0",
    ],
)
def test_a_flag_that_changes_nothing_is_accepted_with_one_line(flags, caplog):
    assert parse(f"{flags} some/model") == (EngineArgs(model="some/model"), FrontendArgs())
    (line,) = caplog.messages
    assert re.fullmatch(r"--[a-z-]+ changes nothing here: .+\.", line)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kv-cache-dtype fp8", "--kv-cache-dtype fp8 is not supported"),
        ("--pipeline-parallel-size 2", "a model runs on one device. It can only be 1."),
        ("--tokenizer-mode mistral", "It can only be auto or hf."),
        ("--no-enable-chunked-prefill", "--enable-chunked-prefill false is not supported"),
        ("--enable-log-requests", "--log-requests"),
        ("--disable-log-requests --log-requests", "conflicts with"),
        ("--swap-space much", "--swap-space must be a number"),
        ("--max-model-len -2", "at least 1"),
    ],
)
def test_a_flag_that_would_change_something_is_refused(flags, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        parse(flags)


def test_files_and_dicts_take_the_same_names(tmp_path):
    (tmp_path / "vllm.yaml").write_text(
        "kv-cache-dtype: auto\nno-enable-log-requests: true\nmax-model-len: -1\n"
    )
    assert parse(f"--config {tmp_path}/vllm.yaml") == (EngineArgs(), FrontendArgs())
    assert split_settings({"max_model_len": -1, "disable_log_requests": True}) == (
        EngineArgs(),
        FrontendArgs(),
    )
    assert parse("--max-model-len -1")[0] == EngineArgs(max_model_len=-1) == EngineArgs()


def test_the_page_lists_each_of_these_flags():
    page = (ROOT / "docs/operations.md").read_text()
    assert [name for name in NO_OP_FLAGS if f"`--{name.replace('_', '-')}" not in page] == []


@pytest.mark.parametrize(
    ("flag", "opposite", "meant"),
    [
        ("--disable-log-request", "'--log-requests'", "--no-log-requests"),
        ("--disable-prefix-caching", "'--enable-prefix-caching'", "--no-enable-prefix-caching"),
        ("--disabel-speculation", "'--enable-speculation'", "--no-enable-speculation"),
        (
            "--guided-decoding-enable-fallback",
            "'--guided-decoding-disable",
            "--no-guided-decoding-disable-fallback",
        ),
        ("--min-model-len", "'--max-", None),
    ],
)
def test_no_suggestion_names_an_opposite(flag, opposite, meant, capsys):
    with pytest.raises(SystemExit):
        parse(flag)
    error = capsys.readouterr().err
    assert opposite not in error
    assert meant is None or f"Did you mean '{meant}'?" in error


def test_nor_does_one_for_a_key_or_a_variable(caplog):
    with pytest.raises(ConfigError) as raised:
        split_settings({"disable_prefix_caching": True})
    assert "Did you mean 'enable_prefix_caching'" not in raised.value.message
    split_settings({}, {"CORE_DISABLE_AUTO_TOOL_CHOICE": "1"})
    assert "CORE_ENABLE" not in caplog.text


def test_objects_are_given_as_json_or_by_key(tmp_path):
    given = {"rope_scaling": {"rope_type": "yarn", "factor": 4.0}, "tie_word_embeddings": False}
    args = parse(f"--hf-overrides '{json.dumps(given)}'")[0]
    assert args.hf_overrides == given
    assert hash(args) == hash(EngineArgs(hf_overrides=given))
    dotted = "--hf-overrides.rope-scaling.rope_type yarn --hf-overrides.rope_scaling.factor 4.0"
    assert parse(f"{dotted} --hf-overrides.tie_word_embeddings false")[0] == args
    lines = ["hf-overrides:", "  tie_word_embeddings: false", "  rope_scaling: {rope_type: yarn, factor: 2}"]
    (tmp_path / "vllm.yaml").write_text("\n".join(lines))
    assert parse(f"--config {tmp_path}/vllm.yaml --hf-overrides.rope_scaling.factor 4")[0] == args


def test_a_system_without_posix_calls_gets_one_line():
    program = """
import sys
sys.modules["fcntl"] = sys.modules["resource"] = None
from socore import ConfigError
from socore._cli import main
try:
    from socore import LLM
except ConfigError as error:
    print(error)
sys.exit(main(["batch", "in.jsonl"]))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (1, f"core: error: {ended.stdout}")
    assert "WSL" in ended.stdout
