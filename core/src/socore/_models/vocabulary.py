"""The bytes that each token of a tokenizer stands for."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tokenizers

from socore._errors import ConfigError
from socore._plugins.vocabulary import Vocabulary

# Byte-level BPE writes printable Latin-1 bytes as themselves, and the others as U+0100 onwards.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_LEVEL = {0x100 + i: b for i, b in enumerate(b for b in range(256) if b not in _PRINTABLE)}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_SPACE_SIGN = "\u2581"


def make_vocabulary(tokenizer: tokenizers.Tokenizer, end_ids: Iterable[int], width: int) -> Vocabulary:
    """Describe `tokenizer` for a model with `width` logits."""
    spec = json.loads(tokenizer.to_str())
    decode = _piece_decoder(spec)
    tokens = {id_: decode(piece) for piece, id_ in tokenizer.get_vocab(with_added_tokens=False).items()}
    ends = tuple(dict.fromkeys(end_ids))
    special = set(ends)
    for added in spec["added_tokens"]:
        if added["special"] or added["id"] not in tokens:
            tokens[added["id"]] = added["content"].encode()
        if added["special"]:
            special.add(added["id"])
    table = tuple(tokens.get(id_, b"") for id_ in range(width))
    unusable = frozenset(id_ for id_, data in enumerate(table) if id_ in special or not data)
    return Vocabulary(table, unusable, ends, _Continuation(spec))


def _steps(component: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """Flatten a normalizer, pre-tokenizer or decoder, any of which may be a sequence of steps."""
    if component:
        yield component
        for key in ("normalizers", "pretokenizers", "decoders"):
            for step in component.get(key, ()):
                yield from _steps(step)


def _piece_decoder(spec: dict[str, Any]) -> Callable[[str], bytes]:
    kinds = {step["type"] for step in _steps(spec["decoder"])}
    if "ByteLevel" in kinds:
        return _decode_byte_level
    if kinds & {"ByteFallback", "Metaspace"}:
        return _decode_sentencepiece
    raise ConfigError(
        f"The tokenizer's decoder ({', '.join(sorted(kinds)) or 'none'}) is not supported: "
        "only byte-level and SentencePiece tokenizers are."
    )


def _decode_byte_level(piece: str) -> bytes:
    try:
        return piece.translate(_BYTE_LEVEL).encode("latin-1")
    except UnicodeEncodeError:  # an added token that was stored as plain text
        return piece.encode()


def _decode_sentencepiece(piece: str) -> bytes:
    byte = _BYTE_TOKEN.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace(_SPACE_SIGN, " ").encode()


class _Continuation:
    """Encodes text from the middle of a reply, so that the tokens decode to exactly that text."""

    def __init__(self, spec: dict[str, Any]) -> None:
        # Of the normalizers only the swap of spaces is kept: the others add or change characters.
        swaps = [step for step in _steps(spec["normalizer"]) if step["type"] == "Replace"]
        spec["normalizer"] = {"type": "Sequence", "normalizers": swaps}
        for step in _steps(spec["pre_tokenizer"]):
            if step["type"] == "Metaspace":
                step["prepend_scheme"] = "never"
            elif step["type"] == "ByteLevel":
                step["add_prefix_space"] = False
        for added in spec["added_tokens"]:
            added["lstrip"] = added["rstrip"] = False  # or they would swallow the blanks beside them
        self.__setstate__(json.dumps(spec | {"truncation": None, "padding": None}))

    def __call__(self, text: str) -> list[int]:
        # SentencePiece would read its own sign for a space as a space, so that sign is spelt in bytes.
        first, *rest = text.split(_SPACE_SIGN) if self._sign_bytes else [text]
        ids: list[int] = self._tokenizer.encode(first, add_special_tokens=False).ids
        for part in rest:
            ids += self._sign_bytes + self._tokenizer.encode(part, add_special_tokens=False).ids
        return ids

    def __getstate__(self) -> str:
        state: str = self._tokenizer.to_str()
        return state

    def __setstate__(self, state: str) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_str(state)
        self._tokenizer.encode_special_tokens = True
        ids = [self._tokenizer.token_to_id(f"<0x{byte:02X}>") for byte in _SPACE_SIGN.encode()]
        self._sign_bytes = [id_ for id_ in ids if id_ is not None]
