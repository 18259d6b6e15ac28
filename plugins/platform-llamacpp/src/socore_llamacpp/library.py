"""libllama's models and contexts. No other file calls libllama."""

import ctypes
import logging
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from enum import IntFlag
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from socore.platform import ConfigError

logger = logging.getLogger("socore.llamacpp")

_lib: Any = llama_cpp
_ERROR_LEVEL = 4
_WHOLE, _RECURRENT_PART = 0, 1
"""Of a sequence's state."""
_NO_ROOM = 1
_MICRO_BATCH = 512
"""The tokens that libllama computes at once. Its buffers grow with them."""
_SUPPRESSED_LOGIT = -1e9
"""Finite, since a constraint may allow nothing else."""

_errors: deque[str] = deque(maxlen=16)


def _log(level: int, text: bytes, _: object) -> None:
    line = " ".join(text.decode(errors="replace").split())
    logger.debug("libllama: %s", line)
    if level == _ERROR_LEVEL:
        _errors.append(line)


log_callback = _lib.llama_log_callback(_log)
_lib.llama_log_set(log_callback, None)
_lib.llama_backend_init()


def made(what: str, make: Any, *arguments: Any) -> Any:
    """Call a function that returns null on failure, and says why only in its log."""
    _errors.clear()
    if not (result := make(*arguments)):
        cause = (
            _errors[0].partition(": ")[2].removeprefix("error loading model: ") if _errors else "no reason"
        )
        raise ConfigError(f"libllama cannot {what}: {cause.rstrip('.')}.")
    return result


class Attribute(IntFlag):
    """libllama's attributes of a token. It corrects the file's, and adds some by the model's name."""

    UNKNOWN = 1
    CONTROL = 8
    USER_DEFINED = 16
    LSTRIP = 128
    RSTRIP = 256


class Model:
    def __init__(
        self,
        path: Path,
        *,
        gpu_layers: int = 0,
        vocabulary_only: bool = False,
        overrides: Mapping[str, int] | None = None,
    ) -> None:
        """`overrides` stand in for integers of the file's metadata."""
        settings = _lib.llama_model_default_params()
        settings.n_gpu_layers, settings.vocab_only = gpu_layers, vocabulary_only
        if overrides:
            entries = (_lib.llama_model_kv_override * (len(overrides) + 1))()  # An empty one ends the list.
            for entry, (key, value) in zip(entries, overrides.items(), strict=False):
                entry.tag, entry.key, entry.value.val_i64 = (
                    _lib.LLAMA_KV_OVERRIDE_TYPE_INT,
                    key.encode(),
                    value,
                )
            settings.kv_overrides = entries
        self.pointer = made(f"load {path}", _lib.llama_model_load_from_file, bytes(path), settings)
        self.close = weakref.finalize(self, _lib.llama_model_free, self.pointer)
        self.close.atexit = False  # A daemon thread may still be in a step.
        self._vocabulary = _lib.llama_model_get_vocab(self.pointer)
        self.width: int = _lib.llama_vocab_n_tokens(self._vocabulary)
        self.embedding_width: int = _lib.llama_model_n_embd_inp(self.pointer)
        self.window: int = _lib.llama_model_n_swa(self.pointer)
        """The sliding window, or 0."""
        self.is_recurrent = bool(
            _lib.llama_model_is_recurrent(self.pointer) or _lib.llama_model_is_hybrid(self.pointer)
        )

    def gpu_share(self, gpu_layers: int) -> float:
        """The share of the layers that so many are. The output counts as the first, and has no KV."""
        layers: int = _lib.llama_model_n_layer(self.pointer)
        return 1 if gpu_layers < 0 else min(max(gpu_layers - 1, 0) / layers, 1)

    @property
    def is_decoder(self) -> bool:
        others = (_lib.llama_model_has_encoder, _lib.llama_model_is_diffusion)
        return not any(test(self.pointer) for test in others)

    def end_ids(self) -> list[int]:
        return [token for token in range(self.width) if _lib.llama_vocab_is_eog(self._vocabulary, token)]

    def start_id(self) -> int | None:
        """The BOS token, if libllama puts it before every prompt."""
        adds = _lib.llama_vocab_get_add_bos(self._vocabulary)
        return token if adds and (token := _lib.llama_vocab_bos(self._vocabulary)) >= 0 else None

    def suppressed_ids(self) -> list[int]:
        count = ctypes.c_int32()
        tokens = _lib.llama_vocab_get_suppress_tokens(self._vocabulary, ctypes.byref(count))
        return list(tokens[: count.value])

    def special_tokens(self) -> dict[int, Attribute]:
        """The tokens that libllama finds in a text before it splits the rest."""
        kinds = int(Attribute.UNKNOWN | Attribute.CONTROL | Attribute.USER_DEFINED)
        attributes = (_lib.llama_vocab_get_attr(self._vocabulary, token) for token in range(self.width))
        return {token: Attribute(each) for token, each in enumerate(attributes) if each & kinds}

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        tokens = (ctypes.c_int32 * (3 * len(data) + 4))()
        count = _lib.llama_tokenize(self._vocabulary, data, len(data), tokens, len(tokens), False, True)
        return list(tokens[:count])

    def text(self, tokens: Sequence[int]) -> str:
        """With special tokens spelt out."""
        buffer = ctypes.create_string_buffer(256)
        write = _lib.llama_token_to_piece
        sizes = (write(self._vocabulary, token, buffer, len(buffer), 0, True) for token in tokens)
        return b"".join(buffer.raw[:size] for size in sizes).decode()

    def load_adapter(self, path: Path) -> Any:
        """The adapter lives as long as the model."""
        return made(f"load the adapter {path}", _lib.llama_adapter_lora_init, self.pointer, bytes(path))


class Run(NamedTuple):
    """Consecutive tokens of one sequence."""

    sequence: int
    start: int
    """The position of the first, which after an image need not be its index."""
    tokens: NDArray[np.int64]
    logit_rows: Sequence[int] = ()


class Context:
    """A KV cache of `cells` tokens, which any of `sequences` sequences may share."""

    def __init__(
        self,
        model: Model,
        *,
        cells: int,
        sequences: int,
        tokens: int,
        threads: int,
        rewind: int,
        bidirectional: bool,
    ) -> None:
        """`tokens` is the most in one call, and `bidirectional` says that they may attend to each other."""
        # libllama aborts the process on a batch that is smaller than any of these, or than such a call.
        tokens = max(tokens, sequences, rewind + 2)
        settings = _lib.llama_context_default_params()
        settings.n_ctx = max(cells, sequences, rewind + 2)  # It cuts the batch to this.
        settings.n_seq_max, settings.n_rs_seq = sequences, rewind
        # Of a call's passes, a later one may drop the sliding window of an earlier one before that has run.
        is_whole = bidirectional or model.window
        settings.n_batch, settings.n_ubatch = tokens, tokens if is_whole else min(tokens, _MICRO_BATCH)
        settings.n_threads = settings.n_threads_batch = threads
        settings.kv_unified = settings.swa_full = True  # so that sequences can share prefixes
        self._model, self._suppressed = model, model.suppressed_ids()
        self._pointer = made("make a context", _lib.llama_init_from_model, model.pointer, settings)
        self._memory = _lib.llama_get_memory(self._pointer)
        self._batch = _lib.llama_batch_init(tokens, 0, 1)
        self.close = weakref.finalize(self, _free, self._pointer, self._batch, model)
        self.close.atexit = False
        self.rewind: int = _lib.llama_n_rs_seq(self._pointer)
        """How many of a step's tokens a recurrent state can take back."""
        self.window = model.window

    def use_adapter(self, adapter: Any) -> None:
        adapters = (ctypes.POINTER(ctypes.c_void_p) * 1)(
            ctypes.cast(adapter, ctypes.POINTER(ctypes.c_void_p))
        )
        _lib.llama_set_adapters_lora(
            self._pointer, adapters, int(adapter is not None), (ctypes.c_float * 1)(1)
        )

    def decode(self, runs: Sequence[Run]) -> list[NDArray[np.float32]] | None:
        """Return a copy of each row of logits, or None, with nothing changed, if the cache has no room."""
        batch, rows, at = self._batch, [], 0
        for run in runs:
            rows += [at + row for row in run.logit_rows]
            for position, token in enumerate(run.tokens.tolist(), run.start):
                batch.token[at], batch.pos[at], batch.logits[at] = token, position, False
                batch.n_seq_id[at], batch.seq_id[at][0] = 1, run.sequence
                at += 1
        for row in rows:
            batch.logits[row] = True
        batch.n_tokens = at
        if not self._decode(batch):
            return None
        pointers = (_lib.llama_get_logits_ith(self._pointer, row) for row in rows)
        logits = [np.ctypeslib.as_array(pointer, (self._model.width,)).copy() for pointer in pointers]
        for each in logits:
            each[self._suppressed] = _SUPPRESSED_LOGIT
        return logits

    def decode_patches(
        self,
        sequence: int,
        embeddings: NDArray[np.float32],
        positions: NDArray[np.int32],
        *,
        bidirectional: bool,
    ) -> bool | None:
        """Compute patches of one image, whose `positions` are [axes, patches]. None if there is no room."""
        # The batch holds only the addresses of these arrays, so they need names until the call returns.
        embeddings = np.ascontiguousarray(embeddings, np.float32)
        positions = np.ascontiguousarray(positions, np.int32)
        own = self._batch
        for at in range(len(embeddings)):
            own.n_seq_id[at], own.seq_id[at][0], own.logits[at] = 1, sequence, False
        batch = _lib.llama_batch(
            n_tokens=len(embeddings),
            embd=embeddings.ctypes.data_as(ctypes.POINTER(ctypes.c_float)),
            pos=positions.ctypes.data_as(ctypes.POINTER(ctypes.c_int32)),
            n_seq_id=own.n_seq_id,
            seq_id=own.seq_id,
            logits=own.logits,
        )
        _lib.llama_set_causal_attn(self._pointer, not bidirectional)
        try:
            return self._decode(batch) or None
        finally:
            _lib.llama_set_causal_attn(self._pointer, True)

    def _decode(self, batch: Any) -> bool:
        _errors.clear()
        if (status := _lib.llama_decode(self._pointer, batch)) not in (0, _NO_ROOM):
            raise RuntimeError(f"libllama failed on a step with the status {status}. {' '.join(_errors)}")
        return not status

    def has_window(self, sequence: int, position: int) -> bool:
        """Whether the sliding window that ends at this position is still in the cache.

        However large the cache is, libllama gives away the cells that have left a sequence's last window.
        Of a recurrent model it does not tell which, but a saved state includes its window.
        """
        if not self.window or self._model.is_recurrent:
            return True
        first: int = _lib.llama_memory_seq_pos_min(self._memory, sequence)
        return first <= max(position - self.window + 1, 0)

    def truncate(self, sequence: int, length: int) -> bool:
        """False, with nothing changed, if a recurrent state cannot go back so far."""
        return bool(_lib.llama_memory_seq_rm(self._memory, sequence, length, -1))

    def share(self, source: int, target: int, length: int) -> None:
        """Let an empty sequence share the first tokens of another, and all of its recurrent state."""
        _lib.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def copy(self, source: int, target: int) -> bool:
        """Give an empty sequence its own copy of all of another. False if the cache has no room."""
        return self._set_state(target, self._state(source, _WHOLE), _WHOLE)

    def recurrent_state(self, sequence: int) -> Any:
        return self._state(sequence, _RECURRENT_PART)

    def restore(self, sequence: int, state: Any) -> bool:
        """False, with the sequence spoilt, if the cache has no room for the state's sliding window."""
        return self._set_state(sequence, state, _RECURRENT_PART)

    def _state(self, sequence: int, part: int) -> Any:
        size = _lib.llama_state_seq_get_size_ext(self._pointer, sequence, part)
        state = (ctypes.c_uint8 * size)()
        _lib.llama_state_seq_get_data_ext(self._pointer, state, size, sequence, part)
        return state

    def _set_state(self, sequence: int, state: Any, part: int) -> bool:
        return bool(_lib.llama_state_seq_set_data_ext(self._pointer, state, len(state), sequence, part))


def _free(context: Any, batch: Any, model: Model) -> None:
    _lib.llama_free(context)
    _lib.llama_batch_free(batch)
    model.close()
