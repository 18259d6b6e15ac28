"""Tiny GGUF files of architectures that the converter cannot make from a tiny model."""

from tests.gguf_writing import DENSE, WIDTH, decoder, write

_HEAD_NORMS = {"attn_q_norm": 32, "attn_k_norm": 32}


def gemma3(path):
    layer = DENSE | _HEAD_NORMS | {"post_attention_norm": WIDTH, "post_ffw_norm": WIDTH}
    return decoder(path, "gemma3", {".attention.sliding_window": 12}, [layer] * 2)


def lfm2(path, window=0):
    metadata = {".attention.head_count_kv": [0, 2, 2], ".shortconv.l_cache": 3}
    metadata |= {".attention.sliding_window": window}
    convolution = {
        **dict.fromkeys(("shortconv.out_proj", "ffn_gate", "ffn_up", "ffn_down"), (WIDTH, WIDTH)),
        "shortconv.in_proj": (3 * WIDTH, WIDTH),
        "shortconv.conv": (WIDTH, 3),
    }
    layers = [convolution, *[DENSE | _HEAD_NORMS] * 2]
    return decoder(path, "lfm2", metadata, layers, norm="token_embd_norm")


def hunyuan_vl(path):
    return decoder(path, "hunyuan_vl", {".rope.dimension_sections": [4, 4, 4, 4]}, [DENSE | _HEAD_NORMS] * 2)


def hunyuan_projector(path):
    metadata = {
        ".has_vision_encoder": True,
        ".projector_type": "hunyuanvl",
        ".vision.embedding_length": WIDTH,
        ".vision.feed_forward_length": WIDTH,
        ".vision.projection_dim": WIDTH,
        ".vision.block_count": 1,
        ".vision.attention.head_count": 2,
        ".vision.attention.layer_norm_epsilon": 1e-5,
        ".vision.image_size": 32,
        ".vision.patch_size": 4,
        ".vision.image_min_pixels": 16 * 16,
        ".vision.image_max_pixels": 160 * 160,
        ".vision.image_mean": [0.5] * 3,
        ".vision.image_std": [0.5] * 3,
    }
    square = ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")
    vectors = ("v.blk.0.ln1.weight", "v.blk.0.ln2.weight", "mm.pre_norm.weight", "mm.post_norm.weight")
    vectors += ("mm.0.bias", "mm.2.bias", "mm.model.fc.bias")
    shapes = {
        **{f"v.blk.0.{name}.weight": (WIDTH, WIDTH) for name in square},
        **dict.fromkeys((*vectors, "mm.image_begin", "mm.image_end", "v.image_newline"), WIDTH),
        "v.patch_embd.weight": (WIDTH, 3, 4, 4),
        "v.position_embd.weight": (64, WIDTH),
        "mm.0.weight": (WIDTH, WIDTH, 2, 2),
        "mm.2.weight": (WIDTH, WIDTH, 1, 1),
        "mm.model.fc.weight": (WIDTH, WIDTH),
    }
    return write(path, "clip", metadata, shapes)


def deepseek4(path):
    """With a layer of each kind: a sliding window alone, and KV compressed by 4 and by 128."""
    head, index_head, ratios = 64, 128, [0, 4, 128]
    metadata = {
        ".attention.head_count_kv": 1,
        ".attention.key_length": head,
        ".attention.value_length": head,
        ".attention.q_lora_rank": WIDTH,
        ".attention.sliding_window": 16,
        ".attention.indexer.head_count": 2,
        ".attention.indexer.key_length": index_head,
        ".attention.indexer.top_k": 64,
        ".attention.output_group_count": 2,
        ".attention.output_lora_rank": 32,
        ".attention.compress_ratios": ratios,
        ".attention.compress_rope_freq_base": 1000.0,
        ".rope.dimension_count": 32,
        ".expert_count": 2,
        ".expert_used_count": 2,
        ".expert_shared_count": 1,
        ".expert_feed_forward_length": WIDTH,
        ".expert_weights_scale": 1.0,
        ".expert_weights_norm": True,
        ".expert_gating_func": 4,
        ".swiglu_clamp_exp": 10.0,
        ".hyper_connection.count": 4,
        ".hyper_connection.sinkhorn_iterations": 2,
        ".hyper_connection.epsilon": 1e-6,
        ".hash_layer_count": 0,
    }

    def connection(name, mixes, scales):
        return {f"{name}_fn": (mixes, 4 * WIDTH), f"{name}_base": mixes, f"{name}_scale": scales}

    def compressor(name, ratio, head=head):
        size = 2 * head if ratio == 4 else head
        matrices = {f"{name}_kv": (size, WIDTH), f"{name}_gate": (size, WIDTH)}
        return matrices | {f"{name}_ape": (ratio, size), f"{name}_norm": head}

    layer = {
        **dict.fromkeys(("attn_q_a", "attn_kv", "attn_output_a", "attn_output_b"), (WIDTH, WIDTH)),
        **{f"ffn_{name}_shexp": (WIDTH, WIDTH) for name in ("gate", "up", "down")},
        **{f"ffn_{name}_exps": (2, WIDTH, WIDTH) for name in ("gate", "up", "down")},
        "attn_sinks": 2,
        "attn_q_a_norm": WIDTH,
        "attn_q_b": (2 * head, WIDTH),
        "attn_kv_a_norm": head,
        "ffn_gate_inp": (2, WIDTH),
        "exp_probs_b.bias": 2,
        **connection("hc_attn", 24, 3),
        **connection("hc_ffn", 24, 3),
    }
    indexer = {"indexer.proj": (2, WIDTH), "indexer.attn_q_b": (2 * index_head, WIDTH)}
    layers = [
        layer,
        layer | compressor("attn_compressor", 4) | compressor("indexer_compressor", 4, index_head) | indexer,
        layer | compressor("attn_compressor", 128),
    ]
    others = {f"{name}.weight": shape for name, shape in connection("output_hc", 4, 1).items()}
    return decoder(path, "deepseek4", metadata, layers, others)
