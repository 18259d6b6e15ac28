"""The platform for any CPU that torch runs on, and the torch code that other platforms share.

The core reaches that code through this plugin's entry point, and offers it as `socore.platform.load_model`
and so on. platform-cuda and platform-tpu each ship a copy of this package under a name of their own, so
imports within it are relative.
"""

from socore.platform import Checkpoint, Description, EngineArgs, Runner, hookimpl

from .toolkit.families import DECODER_FAMILIES, EXTENDED_FAMILIES


@hookimpl
def describe() -> Description:
    return Description(
        summary="Any CPU, through torch",
        priority=0,
        abilities={*DECODER_FAMILIES, *EXTENDED_FAMILIES, "lora"},
    )


@hookimpl
def make_runner(checkpoint: Checkpoint, args: EngineArgs) -> Runner:
    from .runner import CpuRunner
    from .toolkit.splitting import SplittingRunner

    runner = CpuRunner(checkpoint, args)
    return SplittingRunner(runner) if args.adapters else runner


@hookimpl
def supports_structured_output() -> bool:
    return True
