"""Writes tiny GGUF files with random weights, through the `gguf` package alone."""

import numpy as np
from gguf import GGMLQuantizationType, GGUFWriter, quantize
from tokenizers.pre_tokenizers import ByteLevel

WIDTH = 64
_BYTES = sorted(ByteLevel.alphabet())
_TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"
VOCABULARY = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    # No merge leads to "xyz".
    "tokenizer.ggml.tokens": [*_BYTES, "ab", "xyz", "<end>"],
    "tokenizer.ggml.token_type": [1] * 258 + [3],
    "tokenizer.ggml.merges": ["a b"],
    "tokenizer.ggml.bos_token_id": 258,
    "tokenizer.ggml.eos_token_id": 258,
    "tokenizer.chat_template": _TEMPLATE,
}
SHAPE = {
    ".context_length": 4096,
    ".embedding_length": WIDTH,
    ".feed_forward_length": WIDTH,
    ".block_count": 1,
    ".attention.head_count": 2,
    ".attention.layer_norm_rms_epsilon": 1e-5,
    ".rope.freq_base": 100.0,
}
_TOKENS = len(VOCABULARY["tokenizer.ggml.tokens"])


def write(path, architecture, metadata, shapes, kinds=None, **options):
    """`shapes` are in numpy's order. A key that begins with a dot is one of the architecture's own.

    `kinds` has the types of matrices by a part of their names, of which the first that fits counts.
    """
    writer, rng = GGUFWriter(path, architecture, **options), np.random.default_rng(0)
    setters = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in metadata.items():
        setters[type(value)](architecture + key if key.startswith(".") else key, value)
    for name, shape in shapes.items():
        weights = rng.normal("norm" in name or ".ln" in name, 0.15, shape)
        fitting = (kind for part, kind in (kinds or {}).items() if part in name and weights.ndim == 2)
        kind = GGMLQuantizationType[next(fitting, "F32")]
        writer.add_tensor(name, quantize(weights.astype(np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def decoder(path, architecture, metadata, layers, others=None, norm="output_norm", **options):
    shapes = {"token_embd.weight": (_TOKENS, WIDTH), "output.weight": (_TOKENS, WIDTH)}
    shapes |= {f"{norm}.weight": WIDTH, **(others or {})}
    for index, layer in enumerate(layers):
        for name, shape in (layer | {"attn_norm": WIDTH, "ffn_norm": WIDTH}).items():
            shapes[f"blk.{index}.{name}" + ("" if name.endswith(".bias") else ".weight")] = shape
    return write(
        path, architecture, SHAPE | VOCABULARY | {".block_count": len(layers)} | metadata, shapes, **options
    )


DENSE = dict.fromkeys(
    ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"), (WIDTH, WIDTH)
)


def llama(path, metadata=None, **options):
    return decoder(path, "llama", metadata or {}, [DENSE] * 2, **options)
