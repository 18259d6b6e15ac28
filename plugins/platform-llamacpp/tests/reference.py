"""What libllama and libmtmd give by themselves, called as llama-server calls them."""

import ctypes

import llama_cpp as llama
import numpy as np
from llama_cpp import mtmd_cpp as mtmd

import socore_llamacpp.library  # noqa: F401  It takes libllama's log.


class Reference:
    def __init__(self, path, *, context=0, projector=None):
        """With no `context`, only the vocabulary is loaded."""
        settings = llama.llama_model_default_params()
        settings.vocab_only = not context
        model = llama.llama_model_load_from_file(bytes(path), settings)
        assert model, f"libllama cannot load {path}"
        self._vocabulary = llama.llama_model_get_vocab(model)
        self.adds_bos = llama.llama_vocab_get_add_bos(self._vocabulary)
        self.chat_template = (llama.llama_model_chat_template(model, None) or b"").decode()
        if context:
            settings = llama.llama_context_default_params()
            settings.n_ctx = settings.n_batch = settings.n_ubatch = self._batch = context
            settings.n_threads = settings.n_threads_batch = 1
            self._context = llama.llama_init_from_model(model, settings)
        if projector:
            settings = mtmd.mtmd_context_params_default()
            settings.n_threads, settings.warmup = 1, False
            self._projector = mtmd.mtmd_init_from_file(bytes(projector), model, settings)

    def token_text(self, name):
        """Of `bos` or `eos`."""
        token = getattr(llama, f"llama_vocab_{name}")(self._vocabulary)
        return llama.llama_vocab_get_text(self._vocabulary, token).decode() if token >= 0 else ""

    def tokenize(self, text):
        data = text.encode()
        tokens = (ctypes.c_int32 * (3 * len(data) + 4))()
        count = llama.llama_tokenize(self._vocabulary, data, len(data), tokens, len(tokens), True, True)
        return tokens[:count]

    def tokenize_chat(self, text):
        return self.tokenize(text.removeprefix(self.token_text("bos")) if self.adds_bos else text)

    def logprobs(self, tokens):
        """Of the token after these."""
        llama.llama_memory_clear(llama.llama_get_memory(self._context), True)
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        assert llama.llama_decode(self._context, llama.llama_batch_get_one(array, len(tokens))) == 0
        return self._last_logprobs()

    def logprobs_with_images(self, items):
        """Of the token after these texts and images."""
        llama.llama_memory_clear(llama.llama_get_memory(self._context), True)
        text = b"".join(one.encode() if isinstance(one, str) else mtmd.mtmd_default_marker() for one in items)
        bitmaps = [
            mtmd.mtmd_bitmap_init(*one.size, np.array(one).ctypes.data_as(ctypes.POINTER(ctypes.c_uint8)))
            for one in items
            if not isinstance(one, str)
        ]
        chunks, given = mtmd.mtmd_input_chunks_init(), mtmd.mtmd_input_text(text, len(text), True, True)
        array = (ctypes.c_void_p * len(bitmaps))(*bitmaps)
        assert mtmd.mtmd_tokenize(self._projector, chunks, given, array, len(bitmaps)) == 0
        end = ctypes.c_int32()
        assert not mtmd.mtmd_helper_eval_chunks(
            self._projector, self._context, chunks, 0, 0, self._batch, True, ctypes.byref(end)
        )
        return self._last_logprobs()

    def _last_logprobs(self):
        width = llama.llama_vocab_n_tokens(self._vocabulary)
        logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(self._context, -1), (width,))
        return logits - np.logaddexp.reduce(logits)
