"""The models and workloads of the checks."""

from collections.abc import Mapping
from typing import Any

from attrs import frozen


@frozen(kw_only=True)
class Shape:
    name: str
    config: Mapping[str, Any]
    """Arguments for transformers' `LlamaConfig`."""
    dtype: str = "bfloat16"
    tolerance: float = 0.5
    """For a log-probability. bfloat16 drifts by about 0.1 over 32 layers, and wrong logits by 1 to 2."""
    prompt: int = 128
    steps: int = 64
    decode_batches: tuple[int, ...] = (1, 32)
    masked_batch: int = 64


_LLAMA3 = {
    "vocab_size": 128256,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
}
_1B = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "tie_word_embeddings": True}
_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}

SHAPES = {
    "1b": Shape(name="Llama 3.2 1B's shape", config=_LLAMA3 | _1B),
    "8b": Shape(name="Llama 3.1 8B's shape", config=_LLAMA3 | _8B),
}
REHEARSAL = Shape(
    name="A tiny shape",
    config={
        "vocab_size": 100,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "initializer_range": 0.2,
    },
    dtype="float16",  # Triton's interpreter has no bfloat16 arithmetic
    tolerance=0.03,
    prompt=6,
    steps=1,
    decode_batches=(1, 2),
    masked_batch=3,
)
