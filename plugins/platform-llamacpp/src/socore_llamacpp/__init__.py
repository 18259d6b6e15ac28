"""A platform that runs GGUF files through libllama. This module is cheap: the library loads on first use."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from socore.platform import Checkpoint, ConfigError, Description, EngineArgs, Runner, hookimpl


@hookimpl
def describe() -> Description:
    return Description(
        summary="GGUF files through libllama, with its architectures, quantisations and devices",
        priority=5,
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
    from socore_llamacpp.files import find_gguf

    if (path := find_gguf(args)) is None:
        return None
    from socore_llamacpp.unpacking import unpack

    return unpack(path, args)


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
