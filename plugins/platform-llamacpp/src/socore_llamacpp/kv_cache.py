"""How large the KV cache is, in main memory or on the GPUs."""

import psutil

from socore.platform import ConfigError, EngineArgs
from socore_llamacpp import ggml
from socore_llamacpp.toolkit.memory import size_cache, size_host_cache

_USUAL_BYTES = 512 * 2**20


def size_kv_cache(args: EngineArgs, *, context: int, token_bytes: int, gpu_share: float) -> tuple[int, int]:
    """Return the blocks and the longest sequence, once the weights are loaded.

    A layer's KV is on the same device as its weights, and `gpu_share` of the layers go to any GPUs.
    """
    if not (gpus := ggml.gpu_memory() if gpu_share else []):
        return size_host_cache(args, context=context, token_bytes=token_bytes)
    spare = sum(max(free - total * (1 - args.gpu_memory_utilization), 0) for free, total in gpus)
    room = spare / gpu_share
    if gpu_share < 1:
        room = min(room, psutil.virtual_memory().available / (1 - gpu_share))
    if (budget := args.kv_cache_memory_bytes) is None:
        # As in main memory. The other half is for libllama's buffers and the projector.
        sequence = ((args.max_model_len or context) + args.block_size - 1) * token_bytes
        budget = int(min(max(_USUAL_BYTES, sequence), room / 2))
    elif budget > room:
        raise ConfigError(
            f"Too little memory: --kv-cache-memory-bytes asks for {budget >> 20} MiB, more than the GPU has "
            f"room for ({int(room) >> 20} MiB). Lower it, or raise --gpu-memory-utilization."
        )
    setting = "--kv-cache-memory-bytes"
    return size_cache(args, context=context, token_bytes=token_bytes, budget=budget, setting=setting)
