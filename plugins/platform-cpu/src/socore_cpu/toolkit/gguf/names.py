"""A vocabulary's tokenization, told from the names in the file as llama.cpp tells it.

It covers the models that `config` translates. platform-llamacpp's tests check it against libllama.
"""

from collections.abc import Mapping
from typing import Any

from attrs import frozen
from tokenizers import AddedToken, Tokenizer

from socore.platform import ConfigError

from .header import Header
from .tokenizer import Tokenization, TokenType, byte_level, sentencepiece, space_marker, word_splitter


@frozen
class _Kind:
    split: str | None = None
    """One of `SPLITS`, or None for SentencePiece."""
    whole_words: bool = False
    """A word that is a token is taken whole, even if no merges lead to it."""
    adds_bos: bool = False


_LLAMA3 = _Kind("letters, 3 digits", whole_words=True, adds_bos=True)
_SENTENCEPIECE = {"llama": _Kind(adds_bos=True), "gemma4": _Kind(adds_bos=True)}
"""By `tokenizer.ggml.model`."""
BYTE_LEVEL = {
    "gpt-2": _Kind("gpt2"),
    **dict.fromkeys(("smollm", "refact", "starcoder"), _Kind("gpt2, 1 digit")),
    **dict.fromkeys(("llama3", "llama-v3", "llama-bpe", "falcon3", "lfm2"), _LLAMA3),
    **dict.fromkeys(("dbrx", "smaug-bpe"), _Kind("letters, 3 digits")),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), _Kind("letters, 1 digit")),
    "qwen35": _Kind("marks, 1 digit"),
    **dict.fromkeys(("tekken", "pixtral"), _Kind("cased, 1 digit", whole_words=True, adds_bos=True)),
    "gpt-4o": _Kind("cased with suffixes, 3 digits"),
}
"""By `tokenizer.ggml.pre`."""
_OTHER_NORMALIZERS = ("normalizer.lowercase", "normalizer.strip_accents", "remove_extra_whitespaces")

_BAR, _SPACE = "\uff5c", "\u2581"
_ENDS = {
    *("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>", "<|end|>", "</s>"),
    *("<end_of_turn>", "<eos>", "<turn|>", "<|tool_response>", "<end_of_utterance>", "<EOT>", "_<EOT>"),
    *(
        "<|eot|>",
        "[EOT]",
        "[EOS]",
        "[e~[",
        "<|ifm|im_end|>",
        "<|return|>",
        "<|call|>",
        "<|calls|>",
        "<|flush|>",
    ),
    f"<{_BAR}end{_SPACE}of{_SPACE}sentence{_BAR}>",
}
_ENDS_BY_ROLE = {
    "fim_pad": {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"},
    "fim_rep": {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"},
    "fim_sep": {"<|file_sep|>", "<|plamo:file_separator|>"},
}
_INFILL = {
    *(form.format(part) for form in ("<|fim_{}|>", "<fim_{}>") for part in ("prefix", "middle", "suffix")),
    *(f"{_SPACE}<{part}>" for part in ("PRE", "MID", "SUF")),
}
"""Control tokens, which some files store as text."""
_KEEP_BLANKS = ("<unk>", "<s>", "<|endoftext|>")
"""Phi-3's other special tokens swallow the blanks after them."""


def tokenizer_name(header: Header) -> str:
    vocabulary = header.under("tokenizer.ggml")
    return f"{vocabulary.get('model')}/{vocabulary.get('pre', 'default')}"


def is_known(header: Header) -> bool:
    return _kind(header.under("tokenizer.ggml")) is not None


def named_tokenization(header: Header) -> Tokenization:
    vocabulary = header.under("tokenizer.ggml")
    pieces, kind = vocabulary.get("tokens", ()), _kind(vocabulary)
    found = _ends_by_text(vocabulary)
    roles = ("eos", "eot", "eom", *_ENDS_BY_ROLE)
    listed = {vocabulary.get(f"{role}_token_id", -1) for role in roles}
    ends = sorted(id_ for id_ in found | listed if 0 <= id_ < len(pieces))
    if kind is None:
        return Tokenization(None, None, ends)
    try:
        tokenizer = _tokenizer(vocabulary, kind)
    except Exception as error:  # tokenizers raises plain Exception
        raise ConfigError(f"The tokenizer in {header.path} is damaged: {error}.") from None
    name = str(header.metadata.get("general.name", "")).lower()
    tokenizer.add_tokens(_added_tokens(vocabulary, found, strips="phi-3" in name or "phi3" in name))
    adds_bos = vocabulary["model"] == "gemma4" or vocabulary.get("add_bos_token", kind.adds_bos)
    start = vocabulary.get("bos_token_id", 1 if vocabulary["model"] == "llama" else None)
    return Tokenization(tokenizer, start if adds_bos and start in range(len(pieces)) else None, ends)


def _kind(vocabulary: Mapping[str, Any]) -> _Kind | None:
    if any(map(vocabulary.get, _OTHER_NORMALIZERS)):
        return None
    if (model := vocabulary.get("model", "")) == "gpt2":
        return BYTE_LEVEL.get(vocabulary.get("pre", ""))
    return _SENTENCEPIECE.get(model)


def _tokenizer(vocabulary: Mapping[str, Any], kind: _Kind) -> Tokenizer:
    if kind.split:
        tokenizer = byte_level(vocabulary)
        tokenizer.pre_tokenizer, tokenizer.model.ignore_merges = word_splitter(kind.split), kind.whole_words
    else:
        tokenizer = sentencepiece(vocabulary)
        leading = vocabulary["model"] == "llama" and vocabulary.get("add_space_prefix", True)
        tokenizer.normalizer = space_marker(leading=leading)
    return tokenizer


def _ends_by_text(vocabulary: Mapping[str, Any]) -> set[int]:
    """A file lists few of the tokens that end a reply, so the rest are known by their text."""
    pieces, texts = vocabulary.get("tokens", ()), set(_ENDS)
    for role, usual in _ENDS_BY_ROLE.items():
        texts |= set() if f"{role}_token_id" in vocabulary else usual
    if "<|tool_response>" in pieces:
        texts.remove("</s>")  # In Gemma 4 it is an HTML tag.
    if "<|return|>" in pieces or "<|flush|>" in pieces:
        texts.remove("<|end|>")  # Beside these it ends only one message of a reply.
    return {id_ for id_, piece in enumerate(pieces) if piece in texts}


def _added_tokens(vocabulary: Mapping[str, Any], ends: set[int], *, strips: bool) -> list[AddedToken]:
    """The tokens that are found in a text before the rest is split."""
    kinds, added = dict(enumerate(vocabulary.get("token_type", ()))), []
    for id_, piece in enumerate(vocabulary["tokens"]):
        special = kinds.get(id_) in (TokenType.UNKNOWN, TokenType.CONTROL) or id_ in ends or piece in _INFILL
        if special or kinds.get(id_) == TokenType.USER_DEFINED:
            rstrip = strips and piece not in _KEEP_BLANKS
            added.append(AddedToken(piece, special=special, rstrip=rstrip, normalized=False))
    return added
