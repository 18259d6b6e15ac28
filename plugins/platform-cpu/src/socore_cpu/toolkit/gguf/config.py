"""Turns a GGUF file's metadata back into the Hugging Face config that it was converted from."""

import numpy as np
from attrs import evolve

from socore.platform import Checkpoint

from .architectures import ARCHITECTURES, Config, Keys, UnsupportedError
from .files import gguf_path
from .header import Header, read_header
from .tensors import read_tensor

_INERT = ("vocab_size", "attention.causal", "rope.scaling.finetuned", "use_parallel_residual")
_ELSEWHERE = ("prism.", "tokenizer.ggml.suppress_tokens")
"""Keys outside the architecture's own that change the logits."""
_COUNTS = ("num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim")
_LARGEST_COUNT = 4096
"""Memory is taken by these before any tensor's shape can show that a file is damaged."""
_MISFIT = "its metadata does not fit its architecture"
_YARN = {"yarn_beta_fast": "beta_fast", "yarn_beta_slow": "beta_slow", "yarn_truncate": "truncate"}


def translated(checkpoint: Checkpoint) -> Checkpoint | None:
    """A GGUF checkpoint as a family reads it, or None if it is not supported."""
    try:
        config = translate(read_header(gguf_path(checkpoint)))
    except UnsupportedError:
        return None
    return evolve(checkpoint, config={**checkpoint.config, **config})


def translate(header: Header) -> Config:
    """Raise `UnsupportedError` unless every setting of the file is in the config."""
    if (architecture := ARCHITECTURES.get(header.architecture)) is None:
        raise UnsupportedError(f"its architecture is {header.architecture or 'not named'}")
    keys = header.under(header.architecture)
    if keys.get("expert_count"):
        raise UnsupportedError("it has experts")
    try:
        config = _shared(keys, header)
        if not all(0 < config[name] <= _LARGEST_COUNT for name in _COUNTS):
            raise UnsupportedError(_MISFIT)
        if config["rope_parameters"]["partial_rotary_factor"] != 1 and not architecture.partial_rope:
            raise UnsupportedError("its rotary positions turn only a part of each head")
        config |= architecture.config(keys, header, config)
    except KeyError as error:
        raise UnsupportedError(f"it has no {error.args[0]}") from None
    except (ArithmeticError, IndexError, TypeError, ValueError):
        raise UnsupportedError(_MISFIT) from None
    rest = [f"{header.architecture}.{key}" for key, value in keys.items() if value and key not in _INERT]
    rest += [key for key, value in header.metadata.items() if value and key.startswith(_ELSEWHERE)]
    if rest:
        raise UnsupportedError(f"it sets {rest[0]}")
    return config | {"model_type": architecture.model_type}


def _shared(keys: Keys, header: Header) -> Config:
    hidden, heads = keys.pop("embedding_length"), _first(keys, "attention.head_count")
    head_size, context = keys.pop("attention.key_length", hidden // heads), keys.pop("context_length")
    if keys.pop("attention.value_length", hidden // heads) != head_size:
        raise UnsupportedError("its keys and values differ in size")
    return {
        "vocab_size": len(header.metadata.get("tokenizer.ggml.tokens", ())) or keys["vocab_size"],
        "hidden_size": hidden,
        "intermediate_size": _first(keys, "feed_forward_length"),
        "num_hidden_layers": keys.pop("block_count"),
        "num_attention_heads": heads,
        "num_key_value_heads": _first(keys, "attention.head_count_kv", heads),
        "head_dim": head_size,
        "max_position_embeddings": context,
        "rms_norm_eps": keys.pop("attention.layer_norm_rms_epsilon"),
        "rope_parameters": _rope(keys, header, head_size, context),
        "tie_word_embeddings": "output.weight" not in header.tensors,
    }


def _first(keys: Keys, key: str, *default: int) -> int:
    """A size may be listed for each layer, with 0 where it has no use. The tensors' shapes check the rest."""
    return int(np.trim_zeros(np.atleast_1d(keys.pop(key, *default)))[0])


def _rope(keys: Keys, header: Header, head_size: int, context: int) -> Config:
    kind = keys.pop("rope.scaling.type", "linear")
    factor = keys.pop("rope.scaling.factor", 0) or keys.pop("rope.scale_linear", 0) or 1.0
    original = keys.pop("rope.scaling.original_context_length", 0) or context
    rope = {
        "rope_theta": keys.pop("rope.freq_base", 10_000.0),
        "partial_rotary_factor": keys.pop("rope.dimension_count", head_size) / head_size,
        "original_max_position_embeddings": original,
    }
    # Llama 3's scaling is stored as a divisor for each frequency, which is LongRoPE's form too.
    for name, longest in (("rope_freqs.weight", context), ("rope_factors_short.weight", original)):
        if name in header.tensors:
            if factor != 1:
                raise UnsupportedError(f"it has both {name} and a factor of {factor}")
            return rope | {
                "rope_type": "longrope",
                "short_factor": np.asarray(read_tensor(name, header.tensors[name])).tolist(),
                "attention_factor": keys.pop("rope.scaling.attn_factor", 1.0),
                "original_max_position_embeddings": longest,
            }
    if kind == "none" or factor == 1:
        return rope | {"rope_type": "default"}
    if kind not in ("linear", "yarn"):
        raise UnsupportedError(f"its rotary scaling is {kind}")
    given = {name: keys.pop(f"rope.scaling.{key}", None) for key, name in _YARN.items()}
    options = {name: value for name, value in given.items() if value is not None}
    return rope | options | {"rope_type": kind, "factor": factor}
