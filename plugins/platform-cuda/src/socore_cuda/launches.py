"""The kernels' grids and block sizes."""

import torch
from torch import Tensor

from socore_cuda import kernels
from socore_cuda.cpu.toolkit.shape import AttentionLayer
from socore_cuda.layout import StepInputs

_MAX_SPLITS = 16
_PROGRAMS_PER_PROCESSOR = 3
_MASK_BLOCK = 4096
_STORE_BLOCK = 1024


def apply_bitmask(logits: Tensor, masks: Tensor) -> None:
    """Set the logits that packed `masks` forbid to -inf, in place."""
    rows, width = logits.shape
    if masks.shape != (shape := (rows, -(-width // 32))):  # The kernel would read another row's words.
        raise ValueError(f"Masks must have the shape {shape}, not {tuple(masks.shape)}.")
    grid = (rows, -(-width // _MASK_BLOCK))
    kernels.apply_bitmask[grid](logits, masks, width, logits.stride(0), masks.stride(0), BLOCK=_MASK_BLOCK)


def tile_tokens(layer: AttentionLayer) -> int:
    """The most tokens that one program of `attend` takes."""
    return _tile_rows(layer) // (layer.heads // layer.kv_heads)


def paged_attention(
    qkv: Tensor, cache: Tensor, inputs: StepInputs, layer: AttentionLayer, *, block_size: int, processors: int
) -> Tensor:
    """Store a step's keys and values in `cache`, and attend to it. Returns [tokens, heads * head_size]."""
    tokens, size = len(qkv), layer.head_size
    kv_width, dims = 2 * layer.kv_heads * size, max(16, _power_of_two(size))
    if layer.kv_source is None:
        kernels.store_kv[tokens, -(-kv_width // _STORE_BLOCK)](
            qkv, cache, inputs.slots, QUERY_WIDTH=layer.heads * size, KV_WIDTH=kv_width, BLOCK=_STORE_BLOCK
        )

    # A few sequences would leave most of the GPU idle, so their histories are split among programs.
    # A graph's tiles are mostly padding, so this counts the fewest that its tokens could fill.
    programs = -(-tokens // tile_tokens(layer)) * layer.kv_heads
    splits = min(max(processors * _PROGRAMS_PER_PROCESSOR // programs, 1), _MAX_SPLITS)
    output = partials = log_totals = qkv.new_empty(tokens, layer.heads * size)
    if splits > 1:
        partials = qkv.new_empty(tokens, layer.heads, splits, size, dtype=torch.float32)
        log_totals = partials.new_empty(tokens, layer.heads, splits)
    kernels.attend[len(inputs.tiles), layer.kv_heads, splits](
        *(
            qkv,
            cache,
            inputs.positions,
            inputs.horizons,
            inputs.tiles,
            inputs.tables,
            partials,
            log_totals,
            float(layer.scale),
        ),
        HEADS=layer.heads,
        KV_HEADS=layer.kv_heads,
        QKV_HEADS=layer.qkv_heads,
        HEAD_SIZE=size,
        BLOCK_SIZE=block_size,
        WINDOW=layer.window or 0,
        SOFT_CAP=float(layer.soft_cap or 0),
        ROWS=_tile_rows(layer),
        SPAN=min(max(8192 // dims, 16), 64),  # within the 99 KiB of shared memory on the smaller GPUs
        DIMS=dims,
        SPLIT=splits > 1,
        num_warps=4 if dims <= 128 else 8,
        num_stages=2,
    )
    if splits > 1:
        kernels.merge_splits[(tokens * layer.heads,)](
            partials, log_totals, output, splits, HEAD_SIZE=size, DIMS=dims, MAX_SPLITS=_MAX_SPLITS
        )
    return output


def _tile_rows(layer: AttentionLayer) -> int:
    return max(64 if layer.head_size <= 256 else 32, _power_of_two(layer.heads // layer.kv_heads))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
