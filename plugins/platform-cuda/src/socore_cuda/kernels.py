"""The Triton kernels. No grid depends on a sequence's length, so a CUDA graph can hold their launches."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, import-untyped"

import triton
import triton.language as tl


@triton.jit
def apply_bitmask(logits, masks, vocab_size, logits_stride, masks_stride, BLOCK: tl.constexpr):
    """Grid (rows, vocabulary blocks). Writes -inf where a token's bit is clear, and reads no logit."""
    row = tl.program_id(0).to(tl.int64)
    tokens = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    words = tl.load(masks + row * masks_stride + tokens // 32, mask=tokens < vocab_size, other=-1)
    banned = ((words >> (tokens % 32)) & 1) == 0
    tl.store(logits + row * logits_stride + tokens, float("-inf"), mask=banned)


@triton.jit
def store_kv(qkv, cache, slots, QUERY_WIDTH: tl.constexpr, KV_WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Grid (tokens, blocks of a token's keys and values). A negative slot marks padding."""
    token = tl.program_id(0).to(tl.int64)
    slot = tl.load(slots + token).to(tl.int64)
    if slot < 0:
        return
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < KV_WIDTH
    entry = tl.load(qkv + token * (QUERY_WIDTH + KV_WIDTH) + QUERY_WIDTH + columns, mask=inside)
    tl.store(cache + slot * KV_WIDTH + columns, entry, mask=inside)


@triton.jit
def attend(
    qkv,  # [tokens, QKV_HEADS, HEAD_SIZE], queries first
    cache,  # [slots, 2 * KV_HEADS, HEAD_SIZE]
    positions,  # [tokens]
    horizons,  # [tokens]: the last position that each sees
    tiles,  # [tiles, 3]: first token, token count (0 when unused), start of the block table in `tables`
    tables,
    output,  # [tokens, HEADS, splits, HEAD_SIZE]
    log_totals,  # [tokens, HEADS, splits], written when SPLIT
    scale,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    QKV_HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
    WINDOW: tl.constexpr,  # 0 for none
    SOFT_CAP: tl.constexpr,  # 0 for none
    ROWS: tl.constexpr,
    SPAN: tl.constexpr,
    DIMS: tl.constexpr,
    SPLIT: tl.constexpr,
):
    """Grid (tiles, KV heads, splits of the history).

    A tile is a run of one sequence's tokens. Its rows are those tokens times the query heads that share
    this KV head, so each cached vector is read once for all of them, straight through the block table.
    """
    GROUP: tl.constexpr = HEADS // KV_HEADS
    tile = tiles + 3 * tl.program_id(0)
    count = tl.load(tile + 1)
    if count == 0:
        return
    first_token = tl.load(tile)
    table = tables + tl.load(tile + 2)
    kv_head, split, splits = tl.program_id(1), tl.program_id(2), tl.num_programs(2)

    rows, dims = tl.arange(0, ROWS), tl.arange(0, DIMS)
    real_rows, real_dims = rows < count * GROUP, dims < HEAD_SIZE
    token = (first_token + tl.minimum(rows // GROUP, count - 1)).to(tl.int64)  # spare rows repeat the last
    head = kv_head * GROUP + rows % GROUP
    position, horizon = tl.load(positions + token), tl.load(horizons + token)
    query_at = (token * QKV_HEADS + head) * HEAD_SIZE
    queries = tl.load(qkv + query_at[:, None] + dims[None, :], mask=real_dims[None, :], other=0.0)

    end = tl.load(horizons + first_token + count - 1) + 1
    begin = end * 0
    if WINDOW > 0:
        begin = tl.maximum(tl.load(positions + first_token) - WINDOW + 1, 0)
    share = tl.cdiv(end - begin, splits * SPAN) * SPAN
    begin += split * share
    end = tl.minimum(begin + share, end)

    # A running softmax. `peak` starts finite, so that a row which sees nothing here gives no NaN.
    peak = tl.full([ROWS], -1e30, tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    mixed = tl.zeros([ROWS, DIMS], tl.float32)
    for start in range(begin, end, SPAN):
        past = start + tl.arange(0, SPAN)
        written = past < end
        block = tl.load(table + past // BLOCK_SIZE, mask=written, other=0).to(tl.int64)
        key_at = ((block * BLOCK_SIZE + past % BLOCK_SIZE) * 2 * KV_HEADS + kv_head) * HEAD_SIZE
        vectors, readable = cache + key_at[:, None] + dims[None, :], written[:, None] & real_dims[None, :]
        keys = tl.load(vectors, mask=readable, other=0.0)
        values = tl.load(vectors + KV_HEADS * HEAD_SIZE, mask=readable, other=0.0)

        scores = tl.dot(queries, tl.trans(keys)) * scale
        if SOFT_CAP > 0:
            scores = SOFT_CAP * (2 * tl.sigmoid(scores * (2 / SOFT_CAP)) - 1)  # tanh
        seen = written[None, :] & (past[None, :] <= horizon[:, None])
        if WINDOW > 0:
            seen = seen & (past[None, :] > position[:, None] - WINDOW)
        scores = tl.where(seen, scores, float("-inf"))

        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * fade + tl.sum(weights, 1)
        mixed = mixed * fade[:, None] + tl.dot(weights.to(values.dtype), values)
        peak = new_peak

    total = tl.maximum(total, 1e-30)
    place = (token * HEADS + head) * splits + split
    result = (mixed / total[:, None]).to(output.dtype.element_ty)
    tl.store(
        output + place[:, None] * HEAD_SIZE + dims[None, :],
        result,
        mask=real_rows[:, None] & real_dims[None, :],
    )
    if SPLIT:
        tl.store(log_totals + place, peak + tl.log(total), mask=real_rows)


@triton.jit(do_not_specialize=["splits"])
def merge_splits(
    partials,
    log_totals,
    output,
    splits,
    HEAD_SIZE: tl.constexpr,
    DIMS: tl.constexpr,
    MAX_SPLITS: tl.constexpr,
):
    """Grid (tokens * heads). Weighs each split of the history by its share of the softmax."""
    row = tl.program_id(0).to(tl.int64)
    parts, dims = tl.arange(0, MAX_SPLITS), tl.arange(0, DIMS)
    real_parts, real_dims = parts < splits, dims < HEAD_SIZE
    place = row * splits + parts
    logs = tl.load(log_totals + place, mask=real_parts, other=float("-inf"))
    weights = tl.exp(logs - tl.max(logs, 0))
    readable = real_parts[:, None] & real_dims[None, :]
    vectors = tl.load(partials + place[:, None] * HEAD_SIZE + dims[None, :], mask=readable, other=0.0)
    merged = tl.sum(vectors * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(output + row * HEAD_SIZE + dims, merged.to(output.dtype.element_ty), mask=real_dims)
