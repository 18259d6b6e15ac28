"""How much of a model's context and KV cache fits in memory."""

import logging
from contextlib import suppress
from pathlib import Path

import psutil

from socore.platform import Checkpoint, ConfigError, EngineArgs

from .states import StateSizes
from .weights import WeightFiles

logger = logging.getLogger("socore.memory")

_HOST_CACHE = 512 * 2**20
_CGROUP = Path("/sys/fs/cgroup")
_CGROUP_LIMITS = {"memory.max": "anon", "memory/memory.limit_in_bytes": "total_rss"}  # versions 2 and 1


def parameter_count(checkpoint: Checkpoint) -> int:
    """Count a checkpoint's parameters without reading them."""
    return WeightFiles.of(checkpoint).parameters


def size_cache(
    args: EngineArgs, *, context: int, token_bytes: int, budget: int, setting: str
) -> tuple[int, int]:
    """Return the KV blocks that `budget` bytes hold, and the longest sequence to serve.

    `context` is the model's own, and `setting` is the flag that would raise the budget.
    """
    if (args.max_model_len or 0) > context:
        raise ConfigError(f"--max-model-len {args.max_model_len} is above the model's context of {context}.")
    blocks = max(budget, 0) // (token_bytes * args.block_size)
    capacity, needed = blocks * args.block_size, args.max_model_len or args.block_size
    if capacity < needed:
        raise ConfigError(
            f"Too little memory: a KV cache of {_size(max(budget, 0))} holds {capacity} tokens, and one "
            f"sequence needs {needed}. Raise {setting} or lower --max-model-len."
        )
    if args.max_model_len is None and capacity < context:
        logger.warning(
            "The KV cache holds %d tokens, so the context is cut to that from %d. Raise %s for more.",
            *(capacity, context, setting),
        )
    return blocks, args.max_model_len or min(context, capacity)


def size_host_cache(args: EngineArgs, *, context: int, token_bytes: int) -> tuple[int, int]:
    """`size_cache` for main memory, to be called once the weights are loaded.

    By default the cache takes 512 MiB or one whole context, whichever is more, within half of what is free.
    """
    free, budget = _free_memory(), args.kv_cache_memory_bytes
    if budget is None:
        sequence = ((args.max_model_len or context) + args.block_size - 1) * token_bytes
        budget = min(max(_HOST_CACHE, sequence), free // 2)
    elif budget > free:
        raise ConfigError(
            f"Too little memory: --kv-cache-memory-bytes asks for {_size(budget)}, and {_size(free)} is free."
        )
    return size_cache(
        args, context=context, token_bytes=token_bytes, budget=budget, setting="--kv-cache-memory-bytes"
    )


def size_host_states(*, sequences: int, state_bytes: int, row_bytes: int) -> StateSizes:
    """Recurrent state takes up to a quarter of the main memory that is free once the weights are loaded."""
    budget = _free_memory() // 4
    return StateSizes.within(budget, sequences=sequences, state_bytes=state_bytes, row_bytes=row_bytes)


def require_host_memory(
    checkpoint: Checkpoint, *, bytes_per_parameter: int, adapter_bytes: int = 0, other_bytes: int = 0
) -> None:
    """Refuse weights that main memory cannot hold, before the system kills the process for loading them."""
    needed = WeightFiles.of(checkpoint).loaded_bytes(bytes_per_parameter) + adapter_bytes + other_bytes
    free = _free_memory()
    if needed > free:
        can_shrink = bytes_per_parameter > 1 and "gguf_file" not in checkpoint.config
        remedy = "--quantization int8 or a smaller --model" if can_shrink else "a smaller --model"
        weights = checkpoint.name
        if adapter_bytes:
            weights, remedy = f"{weights} and its adapters", f"fewer --lora-modules, {remedy}"
        raise ConfigError(
            f"Too little memory: the weights of {weights} need {_size(needed)}, "
            f"and {_size(free)} is free. Use {remedy}."
        )


def _free_memory() -> int:
    import resource  # Not at the top, so that plugins can import `socore.platform` on Windows too.

    free = int(psutil.virtual_memory().available)
    # Neither a container's limit nor `ulimit -v` shows in the machine's figures.
    for limit_file, usage_key in _CGROUP_LIMITS.items():
        path = _CGROUP / limit_file
        with suppress(OSError, ValueError, KeyError):  # It reads "max" where there is no limit.
            usage = dict(line.split() for line in path.with_name("memory.stat").read_text().splitlines())
            free = min(free, int(path.read_text()) - int(usage[usage_key]))
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        free = min(free, addresses - int(psutil.Process().memory_info().vms))
    return max(free, 0)


def _size(count: int) -> str:
    return f"{count / 2**20:,.0f} MiB"
