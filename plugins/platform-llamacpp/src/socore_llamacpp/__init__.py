"""A platform that runs GGUF files through libllama. This module is cheap: the library loads on first use."""

from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from socore.platform import Checkpoint, ConfigError, Description, EngineArgs, Runner, hookimpl

_GPU_BACKENDS = ("cann", "cuda", "hip", "metal", "musa", "opencl", "sycl", "vulkan")


@hookimpl
def describe() -> Description:
    return Description(
        summary="GGUF files through libllama, with its architectures, quantisations and devices",
        priority=15 if _is_built_for_a_gpu() else 5,  # native has 10
        abilities={"stored:gguf", "lora"},
    )


@hookimpl
def unavailable() -> str | None:
    return None if find_spec("llama_cpp") else "llama-cpp-python is not installed"


@hookimpl
def options_schema() -> Mapping[str, Any]:
    options = {
        "threads": (0, 0, "Threads for a step. 0 is OMP_NUM_THREADS, or the physical cores."),
        "gpu_layers": (-1, -1, "The layers to put on a GPU, if libllama was built for one. -1 is all."),
        "idle_sequences": (0, 4, "How many finished sequences keep their KV, for later prompts to share."),
    }
    properties = {
        name: {"type": "integer", "minimum": least, "maximum": 1024, "default": default, "description": text}
        for name, (least, default, text) in options.items()
    }
    projector = {"type": "string", "default": "", "description": "The projector file, for images."}
    return {"type": "object", "properties": properties | {"mmproj": projector}}


@hookimpl
def open_checkpoint(args: EngineArgs) -> Checkpoint | None:
    from socore_llamacpp.toolkit.gguf.files import find_gguf

    if (path := find_gguf(args)) is None:
        return None
    from socore_llamacpp.tokenizer import probe_tokenization
    from socore_llamacpp.toolkit.gguf.unpacking import unpack

    return unpack(path, args, probe_tokenization, source=f"libllama {version('llama-cpp-python')}")


@hookimpl
def make_runner(checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> Runner | None:
    if "gguf_file" not in checkpoint.config:
        return None
    for flag, given in (("--quantization", args.quantization), ("--dtype", args.dtype != "auto")):
        if given:
            raise ConfigError(f"{flag} does not apply to a GGUF file, which has its own types.")
    from socore_llamacpp.runner import LlamaRunner

    return LlamaRunner(checkpoint, args, options)


@hookimpl
def supports_structured_output() -> bool:
    return True


def _is_built_for_a_gpu() -> bool:
    """Told by the libraries that were installed, since to load them takes long."""
    spec = find_spec("llama_cpp")
    folders = [Path(folder, "lib") for folder in (spec and spec.submodule_search_locations) or ()]
    return any(any(folder.glob(f"*ggml-{name}.*")) for folder in folders for name in _GPU_BACKENDS)
