"""Tiny models for images, with random weights, and what transformers computes for them."""

import tokenizers
import torch
import transformers
from tokenizers import decoders, models, pre_tokenizers

PATCH = 258
_TEXT = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 512,
    "bos_token_id": None,
    "eos_token_id": 257,
    "pad_token_id": None,
}
_SIGLIP = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 4,
}
_MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 6, 6]}}
_QWEN = ("<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>")
_QWEN_IDS = {"vision_start_token_id": 259, "vision_end_token_id": 260, "video_token_id": 261}
_QWEN_PIXELS = ("Qwen2VL", {"min_pixels": 56 * 56, "max_pixels": 160 * 160})
_GEMMA_NAMES = {
    "image_token": "<image_soft_token>",
    "boi_token": "<start_of_image>",
    "eoi_token": "<end_of_image>",
}

# The special tokens from PATCH on, the template's text for an image, the processor, and the config.
FAMILIES = {
    "idefics3": (
        ("<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"),
        "<image>",
        ("Idefics3", {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}),
        {"text_config": _TEXT | {"model_type": "llama"}, "vision_config": _SIGLIP, "scale_factor": 2},
    ),
    "gemma3": (
        tuple(_GEMMA_NAMES.values()),
        "<start_of_image>",
        ("Gemma3", {"size": {"height": 32, "width": 32}, "image_seq_length": 16}),
        {
            "text_config": _TEXT
            # llama.cpp takes for granted that every sixth layer sees all, and this scale of queries.
            | {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 12, "num_hidden_layers": 6},
            "vision_config": _SIGLIP | {"vision_use_head": False},
            "mm_tokens_per_image": 16,
            "image_token_index": PATCH,
        },
    ),
    "qwen2_vl": (
        _QWEN,
        "<|vision_start|><|image_pad|><|vision_end|>",
        _QWEN_PIXELS,
        {
            "text_config": _TEXT | _MROPE,
            "vision_config": {"depth": 3, "embed_dim": 32, "num_heads": 2, "hidden_size": 64},
            **_QWEN_IDS,
        },
    ),
    "qwen2_5_vl": (
        _QWEN,
        "<|vision_start|><|image_pad|><|vision_end|>",
        _QWEN_PIXELS,
        {
            "text_config": _TEXT | _MROPE,
            "vision_config": {
                "depth": 2,
                "hidden_size": 32,
                "intermediate_size": 48,
                "num_heads": 2,
                "out_hidden_size": 64,
                "fullatt_block_indexes": [1],
            },
            **_QWEN_IDS,
        },
    ),
}
_TEMPLATE = """{% for message in messages %}{{ message.role }}:
{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}\
{% if part.type == 'image' %}FRAME{% else %}{{ part.text }}{% endif %}{% endfor %}{% endif %}<end>\
{% endfor %}assistant:"""


class TinyVisionModel:
    def __init__(self, folder, family):
        special, frame, (name, pixels), settings = FAMILIES[family]
        self.folder, self.family = folder, family
        tokenizer = _tokenizer(special, _GEMMA_NAMES if family == "gemma3" else {})
        tokenizer.chat_template = _TEMPLATE.replace("FRAME", frame)
        images = getattr(transformers, f"{name}ImageProcessorPil")(**pixels)
        whole = getattr(transformers, f"{name}Processor")
        parts = classmethod(lambda _: ["image_processor", "tokenizer"])  # Videos need torchvision.
        lengths = {"idefics3": {"image_seq_len": 16}, "gemma3": {"image_seq_length": 16}}.get(family, {})
        self._processor = type(whole.__name__, (whole,), {"get_attributes": parts})(
            images, tokenizer, **lengths
        )
        self._processor.save_pretrained(folder)

        settings = settings | {"text_config": settings["text_config"] | {"vocab_size": len(tokenizer)}}
        config = transformers.AutoConfig.for_model(family, **settings, image_token_id=PATCH)
        self._model = (
            transformers.AutoModelForImageTextToText.from_config(config).eval().requires_grad_(False)
        )
        generator = torch.Generator().manual_seed(0)
        for name, parameter in self._model.named_parameters():
            centre = parameter.ndim == 1 and name.endswith("weight") and family != "gemma3"
            parameter.copy_(
                (centre + torch.randn(parameter.shape, generator=generator) * 0.15).bfloat16().half()
            )
        self._model.save_pretrained(folder)

    def logprobs(self, items, reply, prompt=None):
        """Return the prompt for these texts and images, and log-probabilities for each token of `reply`.

        A `prompt` that is given stands in for the processor's.
        """
        parts = [
            {"type": "text", "text": one} if isinstance(one, str) else {"type": "image"} for one in items
        ]
        text = self._processor.tokenizer.apply_chat_template(
            [{"role": "user", "content": parts}], tokenize=False
        )
        images = [one for one in items if not isinstance(one, str)]
        given = dict(
            self._processor(text=[text], images=[images], add_special_tokens=False, return_tensors="pt")
        )
        prompt = prompt or given["input_ids"][0].tolist()
        given["input_ids"] = torch.tensor([[*prompt, *reply]])
        del given["attention_mask"]
        for name in given.keys() & {"token_type_ids", "mm_token_type_ids"}:
            given[name] = (given["input_ids"] == PATCH).int()
        return prompt, self._model(**given, use_cache=False).logits[0, len(prompt) - 1 : -1].log_softmax(1)


def _tokenizer(special, names):
    """Bytes, and one token for two line ends, which Gemma's processor makes across an image's edge."""
    alphabet = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ĊĊ"]
    backend = tokenizers.Tokenizer(models.BPE({text: id_ for id_, text in enumerate(alphabet)}, [("Ċ", "Ċ")]))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<end>", *special])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", extra_special_tokens=names
    )
