"""A CPU platform that runs dense decoders through fused kernels, on x86-64 and Arm."""

import logging
from collections.abc import Mapping
from typing import Any

from socore.platform import Checkpoint, ConfigError, Description, EngineArgs, Runner, hookimpl
from socore_native import library
from socore_native.toolkit.families import DECODER_FAMILIES

logger = logging.getLogger("socore.native")


@hookimpl
def describe() -> Description:
    return Description(
        summary="Fused AVX2, AVX-512, AMX and NEON kernels for dense decoders",
        priority=10,
        abilities={*DECODER_FAMILIES, "lora"},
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
        },
    }


@hookimpl
def make_runner(checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> Runner | None:
    from socore_native.runner import NativeRunner
    from socore_native.threads import default_threads
    from socore_native.toolkit.spec import DecoderSpec
    from socore_native.toolkit.splitting import SplittingRunner

    spec = DecoderSpec.from_checkpoint(checkpoint)
    if spec is None:
        kind = (checkpoint.config.get("architectures") or ["this architecture"])[0]
        reason = f"it has no kernels for {kind} as {checkpoint.name} configures it"
    elif args.dtype == "float32":
        reason = "it has 16-bit weights and no --dtype float32"
    elif args.block_size % library.PAGE:
        reason = f"--block-size {args.block_size} is not a multiple of {library.PAGE}"
    else:
        name, threads = library.choose(options["instructions"]), options["threads"] or default_threads()
        logger.info("Running the %s kernels on %d threads.", name, threads)
        runner = NativeRunner(spec, args, library.load(library.FOLDER / f"{name}.so"), threads)
        return SplittingRunner(runner) if args.adapters else runner
    if args.platform != "auto":
        raise ConfigError(f"The native platform cannot be used: {reason}. Try --platform cpu.")
    logger.info("The native platform is passed over: %s.", reason)
    return None


@hookimpl
def supports_structured_output() -> bool:
    return True
