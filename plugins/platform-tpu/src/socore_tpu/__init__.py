"""A platform for TPUs and XLA's other devices, through torch-xla."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from socore.platform import Checkpoint, Description, EngineArgs, Runner, hookimpl
from socore_tpu.cpu.toolkit.families import DECODER_FAMILIES, EXTENDED_FAMILIES
from socore_tpu.presence import obstacle

if TYPE_CHECKING:
    from socore_tpu.runner import XlaRunner


@hookimpl
def describe() -> Description:
    families = DECODER_FAMILIES | EXTENDED_FAMILIES
    return Description(summary="TPUs, through torch-xla", priority=50, abilities=families)


@hookimpl
def unavailable(probe: bool) -> str | None:
    # Local files come first: started with no chip to find, the TPU runtime asks the network for one.
    if (reason := obstacle()) or not probe:
        return reason
    try:
        import torch_xla

        torch_xla.device()
    except (ImportError, OSError, RuntimeError) as error:
        return f"torch-xla does not start: {str(error).strip().splitlines()[0]}"
    return None


def _buckets(what: str, first: int) -> dict[str, Any]:
    return {
        "type": "array",
        "items": {"type": "integer", "minimum": 1},
        "default": [first * 4**power for power in range(7)],
        "description": f"The sizes that {what} padded to. The limit itself replaces those above it.",
    }


@hookimpl
def options_schema() -> Mapping[str, Any]:
    return {
        "type": "object",
        "properties": {
            "token_buckets": _buckets("a step's tokens are", 8),
            "sequence_buckets": _buckets("a step's sequences are", 1),
            "context_buckets": _buckets("a step's longest context is", 128),
            "logit_buckets": _buckets("a step's rows of logits are", 1),
            "structured_output": {
                "type": "boolean",
                "default": True,
                "description": "Apply masks on the device. If false, constrained requests are refused.",
            },
        },
    }


@hookimpl
def make_runner(checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> Runner:
    from socore_tpu.runner import XlaRunner

    return XlaRunner(checkpoint, args, options)


@hookimpl
def supports_structured_output(runner: XlaRunner) -> bool:
    return runner.applies_masks
