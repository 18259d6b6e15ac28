import runpy
from functools import cache
from pathlib import Path

import pytest
from attrs import evolve

from socore.platform import EngineArgs
from socore_cpu.testing.tiny_models import TinyModel
from socore_native import describe, library
from socore_native.runner import NativeRunner
from socore_native.toolkit.spec import DecoderSpec
from tests.support import ROOT

# No width fills a panel or a group, and a head's halves fill no vector.
AWKWARD = {
    "hidden_size": 150,
    "intermediate_size": 301,
    "num_attention_heads": 5,
    "num_key_value_heads": 1,
    "head_dim": 42,
    "vocab_size": 1001,
    "max_position_embeddings": 256,
}
RUNNABLE = [name for name in library.INSTRUCTION_SETS if not library.obstacle(name)]
VARIANTS = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "qwen3": {"num_key_value_heads": 5},
    "gemma4": {"global_head_dim": 72, "hidden_size_per_layer_input": 21},
    "gemma4_text": {"num_attention_heads": 6, "num_key_value_heads": 2},
    "qwen3_5": {"head_dim": 40, "linear_key_head_dim": 21, "linear_value_head_dim": 70},
}


@pytest.fixture(scope="session")
def build():
    """The names in the package's build script."""
    return runpy.run_path(ROOT / "plugins/platform-native/hatch_build.py")


@pytest.fixture(scope="session", params=dict.fromkeys([*RUNNABLE, *library.INSTRUCTION_SETS]))
def kernels(request, build, tmp_path_factory):
    """Each build of the kernels. One that this CPU cannot run is emulated."""
    if reason := library.obstacle(library.INSTRUCTION_SETS[-1]):
        pytest.skip(reason)
    if request.param in RUNNABLE:
        return library.load(library.FOLDER / f"{request.param}.so")
    path = tmp_path_factory.mktemp("kernels") / "paired.so"
    flags = [
        *build["AVX2"].split(),
        *(flag for flag in build["X86"][request.param].split() if flag.startswith("-D")),
        "-O0",
        "-Wno-psabi",
        f"-I{Path(__file__).parent / 'paired'}",
    ]
    assert build["compile_library"](path, build["KERNELS"], flags) is None
    return library.load(path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return cache(
        lambda family: TinyModel(
            tmp_path_factory.mktemp(family), family, **AWKWARD | VARIANTS.get(family, {})
        )
    )


@pytest.fixture
def load(kernels):
    runners = []

    def load(checkpoint, threads=2, **settings):
        checkpoint = evolve(checkpoint, abilities=describe().abilities)
        args = EngineArgs(kv_cache_memory_bytes=2**22, **settings)
        runners.append(NativeRunner(DecoderSpec.from_checkpoint(checkpoint), args, kernels, threads))
        return runners[-1]

    yield load
    for runner in runners:
        runner.close()
