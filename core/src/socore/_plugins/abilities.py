"""What a platform must declare before it is given a model.

A platform that declares nothing has `BASELINE`. That set never grows: whatever is added to the core gets a
new name, so it reaches only the platforms that ask for it.
"""

from socore._config import EngineArgs
from socore._plugins.runner import Checkpoint

BASELINE = frozenset({"family:llama", "family:mistral", "family:qwen2", "family:qwen3", "quantization:int8"})
DECODER_FAMILIES = frozenset(
    f"family:{name}" for name in ("gemma3_text", "granite", "granitemoehybrid", "phi3", "smollm3")
)
"""The abilities of a platform that honours every field of this release's `DecoderSpec`. It never grows."""


def has_ability(checkpoint: Checkpoint, name: str) -> bool:
    """Whether the platform that holds `checkpoint` has this ability."""
    return name in BASELINE or name in checkpoint.abilities


def stored_quantization(checkpoint: Checkpoint) -> str | None:
    """The ability that reading the weights needs, if they are stored quantized."""
    if not (about := checkpoint.config.get("quantization_config")):
        return None
    method = about.get("quant_method") if isinstance(about, dict) else None
    return f"stored:{method or 'unknown'}"


def missing_abilities(checkpoint: Checkpoint, args: EngineArgs) -> list[str]:
    """List what the platform that holds `checkpoint` would have to declare to load it under `args`."""
    needed = [stored_quantization(checkpoint), args.quantization and f"quantization:{args.quantization}"]
    needed.append("lora" if args.lora_modules else None)
    return [name for name in needed if name and not has_ability(checkpoint, name)]
