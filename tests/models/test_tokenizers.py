"""Token bytes, end tokens and defaults, for byte-level and byte-fallback tokenizers."""

import json
import pickle

import pytest
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from socore._models.checkpoint import fetch_checkpoint
from socore._models.tokenizer import load_tokenizer, load_vocabulary, make_vocabulary
from socore.platform import ConfigError, EngineArgs
from tests.support import MODEL

TEXTS = [
    "the",
    " the  the",
    "é漢😀",
    "a\n\tb\r\n",
    "</s><s><|im_end|>",
    "<0x41>",
    "ﬁ e\u0301",
    "\0",
    "a▁b",
    "<think> a",
]


def byte_fallback(style):
    """A tokenizer like Llama 2's, with its leading space added by the normalizer or by the pre-tokenizer."""
    pieces = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *"▁theab",
        "▁t",
        "he",
        "▁the",
    ]
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he")]
    tokenizer = tokenizers.Tokenizer(
        models.BPE(
            {piece: id_ for id_, piece in enumerate(pieces)}, merges, unk_token="<unk>", byte_fallback=True
        )
    )
    if style == "normalizer":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.add_tokens([tokenizers.AddedToken("<think>", rstrip=True)])
    return tokenizer


@pytest.fixture(params=["byte-level", "normalizer", "metaspace"])
def any_vocabulary(request, vocabulary):
    return (
        vocabulary
        if request.param == "byte-level"
        else make_vocabulary(byte_fallback(request.param), [2], 280)
    )


@pytest.fixture
def folder(tmp_path):
    byte_fallback("metaspace").save(str(tmp_path / "tokenizer.json"))
    for name, content in {
        "config": {"model_type": "llama", "vocab_size": 280, "eos_token_id": 1},
        "generation_config": {"eos_token_id": [0, 2], "temperature": 0.6, "top_k": None, "do_sample": True},
        "tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"},
    }.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return tmp_path


@pytest.mark.parametrize("text", TEXTS)
def test_encoded_text_is_spelt_exactly_by_ordinary_tokens(any_vocabulary, text):
    ids = any_vocabulary.encode(text)
    assert b"".join(any_vocabulary.tokens[id_] for id_ in ids) == text.encode()
    assert not any_vocabulary.special_ids.intersection(ids)


def test_byte_fallback_tokens():
    vocabulary = pickle.loads(pickle.dumps(make_vocabulary(byte_fallback("normalizer"), [2], 272)))
    assert vocabulary.tokens[3:259] == tuple(bytes([byte]) for byte in range(256))
    assert vocabulary.tokens[-5:] == (b" the", b"<think>", b"", b"", b"")
    assert vocabulary.special_ids == {0, 1, 2, 269, 270, 271}
    assert vocabulary.encode(" the<think>") == [267, 268]


def test_wordpiece_is_refused():
    tokenizer = tokenizers.Tokenizer(models.WordPiece({"a": 0}))
    tokenizer.decoder = decoders.WordPiece()
    with pytest.raises(ConfigError, match="WordPiece"):
        make_vocabulary(tokenizer, [0], 1)


def test_a_multimodal_config_keeps_the_end_tokens_of_both_its_levels(folder):
    (folder / "generation_config.json").unlink()
    config = {"eos_token_id": [1, 0], "text_config": {"vocab_size": 280, "eos_token_id": 1}}
    (folder / "config.json").write_text(json.dumps(config))
    assert load_vocabulary(EngineArgs(model=str(folder))).end_ids == (2, 1, 0)


def test_every_end_token_and_default_is_gathered(folder):
    args = EngineArgs(model=str(folder))
    loaded = load_tokenizer(args, fetch_checkpoint(args, weights=False))
    assert loaded.vocabulary.end_ids == load_vocabulary(args).end_ids == (2, 0, 1)
    assert len(loaded.vocabulary.tokens) == 280
    assert loaded.generation_defaults == {"temperature": 0.6}
    assert loaded.adds_leading_space


def test_a_byte_level_tokenizer_adds_no_space():
    args = EngineArgs(model=MODEL)
    loaded = load_tokenizer(args, fetch_checkpoint(args, weights=False))
    assert [loaded.vocabulary.tokens[id_] for id_ in loaded.vocabulary.end_ids] == [b"<|im_end|>"]
    assert not loaded.adds_leading_space


def test_a_tokenizer_that_names_no_special_token_gets_those_of_its_class():
    args = EngineArgs(model="distilbert/distilgpt2")
    loaded = load_tokenizer(args, fetch_checkpoint(args, weights=False))
    assert (loaded.special_tokens["eos_token"], loaded.vocabulary.end_ids) == ("<|endoftext|>", (50256,))


def test_a_tokenizer_from_elsewhere_must_fit_the_model(folder):
    with pytest.raises(ConfigError, match="49152 tokens, and the model only 280"):
        load_vocabulary(EngineArgs(model=str(folder), tokenizer=MODEL))


def test_a_broken_or_missing_tokenizer(folder):
    (folder / "tokenizer.json").write_text("{")
    with pytest.raises(ConfigError, match="Cannot load the tokenizer"):
        load_vocabulary(EngineArgs(model=str(folder)))
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ConfigError, match="--tokenizer"):
        load_vocabulary(EngineArgs(model=str(folder)))
