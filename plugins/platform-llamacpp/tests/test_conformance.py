import json
from unittest.mock import patch

import pytest

import socore_llamacpp
from socore import EngineArgs
from socore.testing import PlatformConformance

from .converting import convert


class TestLlamaCpp(PlatformConformance):
    @pytest.fixture
    def plugin(self):
        return socore_llamacpp

    def convert(self, checkpoint):
        from conversion.llama import LlamaModel

        if checkpoint.config["model_type"] != "llama":
            return checkpoint
        if not (path := checkpoint.folder / "tiny.gguf").exists():
            (checkpoint.folder / "config.json").write_text(json.dumps(checkpoint.config))
            with patch.object(LlamaModel, "set_vocab", LlamaModel._set_vocab_none):
                convert(checkpoint.folder, path, "--outtype", "f32")
        return socore_llamacpp.open_checkpoint(EngineArgs(model=str(path), tokenizer="none"))
