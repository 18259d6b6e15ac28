"""Finds the Hugging Face tokenizer that agrees with libllama on a GGUF file's vocabulary.

The file only names its way to split text, and there are dozens of names for a few ways. So each known way is
tried, and the first that tokenises a probe exactly as libllama does is taken. What else libllama decides
by a name, it is asked about.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokenizers import AddedToken, Tokenizer

from socore_llamacpp.library import Attribute, Model
from socore_llamacpp.toolkit.gguf.header import Header
from socore_llamacpp.toolkit.gguf.tokenizer import (
    SPACE,
    SPLITS,
    Tokenization,
    TokenType,
    byte_level,
    sentencepiece,
    space_marker,
    token_ids,
    word_splitter,
)

_PROBE = (
    "I'm sure THEY'RE right, it's McDonald's: camelCaseName(x_1) costs $1234567.89 in 2024, or   42.\n\n"
    '  {"a": [1, 20], "b/c": "d"},\r\n\t\t</p>\n// note\n\n\n'
    "Zoë naïve e\u0301 Привет, мир! नमस्ते दुनिया สวัสดีครับ 東京タワーへ行く 你好世界。 مرحبا "
    "🦊👍🏽 ² ٣٤٥ .x -y  end "
)
_PROBED_TOKENS = 200


def probe_tokenization(header: Header) -> Tokenization:
    model, vocabulary = Model(header.path, vocabulary_only=True), header.under("tokenizer.ggml")
    try:
        tokenizer = _agreeing(vocabulary, model) if "tokens" in vocabulary else None
        return Tokenization(tokenizer, model.start_id(), model.end_ids())
    finally:
        model.close()


def _agreeing(vocabulary: Mapping[str, Any], model: Model) -> Tokenizer | None:
    pieces, kinds = vocabulary["tokens"], dict(enumerate(vocabulary.get("token_type", ())))
    added = [
        AddedToken(
            pieces[id_],
            special=bool(attribute & (Attribute.CONTROL | Attribute.UNKNOWN))
            or kinds[id_] == TokenType.CONTROL,
            lstrip=Attribute.LSTRIP in attribute,
            rstrip=Attribute.RSTRIP in attribute,
            normalized=False,
        )
        for id_, attribute in model.special_tokens().items()
    ]
    probe = _probe(pieces, [token.content for token in added if token.special])
    expected = model.tokenize(probe)
    is_byte_level = vocabulary["model"] == "gpt2"
    for tokenizer in _byte_levels(vocabulary, model) if is_byte_level else _sentencepieces(vocabulary):
        tokenizer.add_tokens(added)
        if tokenizer.encode(probe).ids == expected:
            return tokenizer
    return None


def _probe(pieces: Sequence[str], control_tokens: Sequence[str]) -> str:
    """Text in many scripts, words of the vocabulary, and control tokens where a chat has them."""
    # libllama merges by score where a file has no merges, so real words are the surest test of ours.
    words = " ".join(piece.strip(f"{SPACE}\u0120") for piece in pieces[1000::97] if piece.isascii())
    turns = (f"{token}user\n{token}\n\nHi. {token} So{token}" for token in control_tokens[:_PROBED_TOKENS])
    return _PROBE + words + "".join(turns)


def _byte_levels(vocabulary: Mapping[str, Any], model: Model) -> Iterator[Tokenizer]:
    ids, tokenizer = token_ids(vocabulary), byte_level(vocabulary)
    # If libllama gives a word a token that no merges lead to, it looks whole words up before it merges.
    special = model.special_tokens()
    unmerged = (
        piece for piece, id_ in ids.items() if id_ not in special and len(tokenizer.model.tokenize(piece)) > 1
    )
    tokenizer.model.ignore_merges = any(
        model.tokenize(tokenizer.decoder.decode([piece])) == [ids[piece]] for piece in unmerged
    )
    for name in SPLITS:
        tokenizer.pre_tokenizer = word_splitter(name)
        yield tokenizer


def _sentencepieces(vocabulary: Mapping[str, Any]) -> Iterator[Tokenizer]:
    tokenizer = sentencepiece(vocabulary)
    for leading in (False, True):
        tokenizer.normalizer = space_marker(leading=leading)
        yield tokenizer
