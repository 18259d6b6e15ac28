"""The compiled kernels: which of them run here, and their C interface as csrc/ declares it."""

import platform
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    c_bool,
    c_double,
    c_float,
    c_int,
    c_int8,
    c_int32,
    c_size_t,
    c_void_p,
)
from pathlib import Path
from typing import Any

from socore.platform import ConfigError

FOLDER = Path(__file__).parent / "compiled"
_ARM = platform.machine() in ("aarch64", "arm64")
INSTRUCTION_SETS = ("neon",) if _ARM else ("amx", "avx512vnni", "avx512", "avx2")  # best first
GROUP = 128
CHUNK = 32
PAGE = 16
BYTES, SHORTS, CODES = 1, 2, 3
ATTENTION, SHORT_CONVOLUTION, GATED_DELTA = range(3)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Coding(Structure):
    _fields_ = _fields((c_int32, "bits block zero"), (c_bool, "nested minima mapped"), (c_int8 * 16, "map"))


class Matrix(Structure):
    _fields_ = _fields((c_void_p, "memory bias rest"), (c_int32, "inputs outputs format"), (Coding, "coding"))


class Layer(Structure):
    _fields_ = _fields(
        (c_void_p, "attention_norm mlp_norm q_norm k_norm output_norm down_norm input_norm scale"),
        (c_void_p, "convolution decay_rate decay_shift delta_norm"),
        (Matrix, "qkv output gate_up down gates input_gate input_up"),
        (c_int32, "mixer heads kv_heads head_size value_size channels width window rotation source"),
        (c_bool, "output_gate value_norm tiled"),
        (c_float, "attention_scale"),
        (c_size_t, "page_offset state_offset journal_offset"),
    )


class Model(Structure):
    _fields_ = _fields(
        (Matrix, "embedding input_embedding input_projection"),
        (POINTER(Layer), "layers"),
        (c_void_p, "norm input_projection_norm rotations cache states journal"),
        (c_size_t, "page_bytes state_size journal_size"),
        (c_int32, "layer_count hidden_size layer_input_size rotation_size context max_tokens gelu"),
        (c_float, "norm_eps embedding_scale"),
    )


class Step(Structure):
    _fields_ = _fields(
        (c_void_p, "tokens positions slots query_offsets page_tables logit_rows"),
        (c_int32, "token_count table_width logit_count sequence_count"),
        (c_void_p, "embeddings hidden runs replays journal_rows"),
    )


class Head(Structure):
    _fields_ = _fields(
        (Matrix, "exact screen"), (c_void_p, "roundings"), (c_int32, "vocab_size"), (c_float, "soft_cap")
    )


class Question(Structure):
    _fields_ = _fields((c_void_p, "hidden masks groups scales"), (c_int32, "count"))


class RowDraw(Structure):
    _fields_ = _fields(
        (c_double, "temperature uniform top_p min_p penalty"),
        (c_void_p, "repeated biased biases"),
        (c_int32, "repeated_count bias_count top_k logprobs token"),
        (c_float, "logprob"),
        (c_int32, "top_count exact_panels"),
    )


class DrawScratch(Structure):
    _fields_ = _fields((c_void_p, "logits ranked peaks bounds states"))


_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "pool_new": (c_void_p, [c_int]),
    "pool_finish": (None, [c_void_p]),
    "pool_free": (None, [c_void_p]),
    "matrix_panel": (c_int, []),
    "matrix_bytes": (c_size_t, [POINTER(Matrix)]),
    "matrix_pack": (None, [c_void_p, POINTER(Matrix), c_void_p, c_int, c_int]),
    "matrix_pack_codes": (None, [c_void_p, POINTER(Matrix), c_void_p, c_void_p, c_void_p, c_int, c_int]),
    "model_arrange": (None, [POINTER(Model)]),
    "decoder_bytes": (c_size_t, [c_void_p, POINTER(Model)]),
    "decoder_init": (None, [c_void_p, c_void_p, POINTER(Model)]),
    "decoder_start": (None, [c_void_p, POINTER(Step)]),
    "head_measure": (None, [c_void_p, POINTER(Head)]),
    "head_draw": (None, [c_void_p, POINTER(Head), POINTER(Question), POINTER(DrawScratch), c_void_p]),
    "head_argmax": (None, [c_void_p, POINTER(Head), POINTER(Question), c_void_p, c_void_p]),
}


def load(path: Path) -> CDLL:
    """Open one build of the kernels. Every call into it releases the GIL."""
    kernels = CDLL(str(path))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(kernels, name)
        function.restype, function.argtypes = result, arguments
    return kernels


def obstacle(instructions: str) -> str | None:
    """Say why the kernels for an instruction set cannot run here."""
    for name in ("detect", instructions):
        if not (FOLDER / f"{name}.so").exists():
            note = FOLDER / f"{name}.failed"
            reason = note.read_text(encoding="utf-8") if note.exists() else f"{FOLDER} has no {name}.so"
            return f"the kernels were not built when platform-native was installed: {reason}"
    try:
        runs = getattr(CDLL(str(FOLDER / "detect.so")), f"runs_{instructions}")
    except OSError as error:
        return f"the kernels do not load: {error}"
    runs.restype = c_bool
    return None if runs() else f"this CPU has no {instructions.upper()}"


def choose(instructions: str) -> str:
    """Resolve the `instructions` option."""
    for name in INSTRUCTION_SETS if instructions == "auto" else (instructions,):
        if not (reason := obstacle(name)):
            return name
    raise ConfigError(f"The native platform cannot run with instructions={instructions}: {reason}.")
