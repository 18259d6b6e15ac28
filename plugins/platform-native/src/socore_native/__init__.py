"""A CPU platform that runs decoders through fused kernels, on x86-64 and Arm."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from socore.platform import Checkpoint, ConfigError, Description, EngineArgs, Runner, hookimpl
from socore_native import library
from socore_native.toolkit.families import DECODER_FAMILIES, EXTENDED_FAMILIES

logger = logging.getLogger("socore.native")

_USE_LLAMACPP = "platform-llamacpp runs other GGUF files: pip install ./plugins/platform-llamacpp"


@hookimpl
def describe() -> Description:
    return Description(
        summary="Fused AVX2, AVX-512, AMX and NEON kernels for the common families",
        priority=10,
        abilities={*DECODER_FAMILIES, *EXTENDED_FAMILIES, "lora", "stored:gguf"},
    )


@hookimpl
def unavailable() -> str | None:
    return library.obstacle(library.INSTRUCTION_SETS[-1])


@hookimpl
def options_schema() -> Mapping[str, Any]:
    return {
        "type": "object",
        "properties": {
            "threads": {
                "type": "integer",
                "minimum": 0,
                "maximum": 1024,
                "default": 0,
                "description": "Threads for a step. 0 is OMP_NUM_THREADS, or the usable CPUs up to 16.",
            },
            "instructions": {
                "enum": ["auto", *library.INSTRUCTION_SETS],
                "default": "auto",
                "description": "The kernels to run. `auto` takes the best that the CPU has.",
            },
            "keep_packed": {
                "type": "boolean",
                "default": True,
                "description": "Keep the packed weights on disk, so that the next start is quick.",
            },
        },
    }


@hookimpl
def open_checkpoint(args: EngineArgs) -> Checkpoint | None:
    from socore_native.toolkit.gguf.files import find_gguf

    if args.platform not in ("auto", "native") or (path := find_gguf(args)) is None:
        return None
    from socore_native.gguf_files import obstacle, tokenizer_obstacle
    from socore_native.toolkit.gguf.names import named_tokenization
    from socore_native.toolkit.gguf.unpacking import unpack

    abilities = describe().abilities
    if (
        reason := obstacle(path, args, abilities)
        or _unsupported_setting(args)
        or tokenizer_obstacle(path, args)
    ):
        raise ConfigError(f"The native platform cannot be used: {reason}. {_USE_LLAMACPP}")
    return unpack(path, args, named_tokenization, source="names")


@hookimpl
def make_runner(checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> Runner | None:
    from socore_native.runner import NativeRunner
    from socore_native.threads import default_threads
    from socore_native.toolkit.spec import DecoderSpec
    from socore_native.toolkit.splitting import SplittingRunner

    reason, remedy = _unsupported_setting(args), "Try --platform cpu."
    if "gguf_file" in checkpoint.config:  # Another platform may have opened it.
        from socore_native.gguf_files import obstacle

        reason = obstacle(Path(checkpoint.config["gguf_file"]), args, checkpoint.abilities) or reason
        remedy = _USE_LLAMACPP
    elif checkpoint.config.get("quantization_config"):
        reason = "it reads quantized weights from a GGUF file only"
    if not reason and (spec := DecoderSpec.from_checkpoint(checkpoint)):
        name, threads = library.choose(options["instructions"]), options["threads"] or default_threads()
        logger.info("Running the %s kernels on %d threads.", name, threads)
        kernels = library.load(library.FOLDER / f"{name}.so")
        runner = NativeRunner(spec, args, kernels, threads, keep_packed=options["keep_packed"])
        return SplittingRunner(runner) if args.adapters else runner
    kind = (checkpoint.config.get("architectures") or ["this architecture"])[0]
    reason = reason or f"it has no kernels for {kind} as {checkpoint.name} configures it"
    if args.platform != "auto":
        raise ConfigError(f"The native platform cannot be used: {reason}. {remedy}")
    logger.info("The native platform is passed over: %s.", reason)
    return None


@hookimpl
def supports_structured_output() -> bool:
    return True


def _unsupported_setting(args: EngineArgs) -> str | None:
    if args.dtype == "float32":
        return "it has 16-bit weights and no --dtype float32"
    if args.block_size % library.PAGE:
        return f"--block-size {args.block_size} is not a multiple of {library.PAGE}"
    return None
