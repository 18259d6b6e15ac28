"""The built-in platform: any CPU that torch runs on."""

from socore._config import EngineArgs
from socore._plugins.abilities import DECODER_FAMILIES
from socore._plugins.hooks import Description, hookimpl
from socore._plugins.runner import Checkpoint, Runner


@hookimpl
def describe() -> Description:
    abilities = DECODER_FAMILIES | {"family:idefics3", "family:smolvlm"}
    return Description(summary="Any CPU, through torch", priority=0, abilities=abilities)


@hookimpl
def make_runner(checkpoint: Checkpoint, args: EngineArgs) -> Runner:
    from socore._cpu.runner import CpuRunner

    return CpuRunner(checkpoint, args)


@hookimpl
def supports_structured_output() -> bool:
    return True
