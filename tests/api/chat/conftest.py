import json
from contextlib import closing

import pytest

from socore import EngineArgs, ToolFormat, hookimpl
from socore._api.chat import Chat
from socore._config import StructuredOutputsConfig
from socore._models.checkpoint import fetch_checkpoint
from socore._models.tokenizer import load_tokenizer
from socore._plugins.registry import Registry
from tests.api.chat.rig import Rig, ScriptedPlatform
from tests.live import PATIENCE
from tests.support import MODEL

# Control tokens that SmolLM2 has no use for stand in for those of other families: name, then special.
RENAMED = {
    "<reponame>": ("[TOOL_CALLS]", True),
    "<filename>": ("[ARGS]", True),
    "<gh_stars>": ("<tool_call>", False),
    "<issue_start>": ("</tool_response>", False),
    "<jupyter_text>": ("<|channel>", True),
    "<jupyter_code>": ("<channel|>", True),
    "<issue_comment>": ("</think>", False),
}


class StrangersFormat:
    @hookimpl
    def tool_formats(self):
        parts = {"before_name": "<function=", "before_arguments": ">", "after_arguments": "</function>"}
        return [ToolFormat(name="function_tag", marker="<function=", separator="", **parts)]


@pytest.fixture(scope="session")
def args(tmp_path_factory):
    """The real model, with the renamed tokens in its tokenizer."""
    source = fetch_checkpoint(EngineArgs(model=MODEL), weights=False).folder
    folder = tmp_path_factory.mktemp("tokenizer")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        text = (source / name).read_text()
        for old, (new, _) in RENAMED.items():
            text = text.replace(f'"{old}"', f'"{new}"')
        spec = json.loads(text)
        for added in spec.get("added_tokens") or spec["added_tokens_decoder"].values():
            added["special"] = dict(RENAMED.values()).get(added["content"], True)
        (folder / name).write_text(json.dumps(spec))
    return EngineArgs(model=MODEL, tokenizer=str(folder), max_model_len=2048)


@pytest.fixture(scope="session")
def reference(args):
    """The same tokenizer in transformers."""
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast.from_pretrained(args.tokenizer)


@pytest.fixture(scope="session")
def tokenizer(args):
    return load_tokenizer(args, fetch_checkpoint(args, weights=False))


@pytest.fixture(scope="session")
def registry():
    return Registry.discover({"stranger": StrangersFormat()})


@pytest.fixture
def make_chat(tokenizer, registry):
    return lambda **settings: Chat(tokenizer, EngineArgs.from_dict(settings), registry)


@pytest.fixture(scope="package")
def _scripted(args, tokenizer):
    platform = ScriptedPlatform(tokenizer.vocabulary)
    plugins = {"stranger": StrangersFormat(), "scripted": platform}
    config = StructuredOutputsConfig(compile_timeout=PATIENCE)
    scripted_args = EngineArgs(
        model=MODEL, tokenizer=args.tokenizer, platform="scripted", structured_outputs_config=config
    )
    with closing(Rig(scripted_args, plugins, platform.runner)) as rig:
        yield rig


@pytest.fixture
def scripted(_scripted):
    """The real api layer, engine and backends around a model that writes what the test says."""
    _scripted.configure()
    return _scripted


@pytest.fixture(scope="module")
def real(args):
    with closing(Rig(args, {"stranger": StrangersFormat()})) as rig:
        yield rig
