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
    spec = _without_model(tokenizer)
    decode = _piece_decoder(spec)
    tokens = {id_: decode(piece) for piece, id_ in tokenizer.get_vocab(with_added_tokens=False).items()}
    ends = tuple(dict.fromkeys(end_ids))
    special = set(ends)
    for id_, added in tokenizer.get_added_tokens_decoder().items():
        if added.special or id_ not in tokens:
            tokens[id_] = added.content.encode()
        if added.special:
            special.add(id_)
    table = tuple(tokens.get(id_, b"") for id_ in range(width))
    unusable = frozenset(id_ for id_, data in enumerate(table) if id_ in special or not data)
    return Vocabulary(table, unusable, ends, _Continuation(_for_replies(tokenizer, spec)))


def _without_model(tokenizer: tokenizers.Tokenizer) -> Any:
    """The tokenizer's JSON, less the part that takes half a second to write and read again."""
    bare = tokenizers.Tokenizer(tokenizers.models.BPE())
    for part in ("normalizer", "pre_tokenizer", "decoder"):
        setattr(bare, part, getattr(tokenizer, part))
    return json.loads(bare.to_str())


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


def _for_replies(tokenizer: tokenizers.Tokenizer, spec: dict[str, Any]) -> tokenizers.Tokenizer:
    """One that shares the model of `tokenizer`, and neither adds nor drops a character."""
    swaps = [step for step in _steps(spec["normalizer"]) if step["type"] == "Replace"]  # those of spaces
    spec["normalizer"] = {"type": "Sequence", "normalizers": swaps}
    for step in _steps(spec["pre_tokenizer"]):
        if step["type"] == "Metaspace":
            step["prepend_scheme"] = "never"
        elif step["type"] == "ByteLevel":
            step["add_prefix_space"] = False
    own = tokenizers.Tokenizer.from_str(json.dumps(spec))
    own.model = tokenizer.model
    # Without `lstrip` and `rstrip`, which would swallow the blanks beside them.
    own.add_tokens(
        [
            tokenizers.AddedToken(
                each.content, single_word=each.single_word, normalized=each.normalized, special=each.special
            )
            for _, each in sorted(tokenizer.get_added_tokens_decoder().items())
        ]
    )
    return own


class _Continuation:
    """Encodes text from the middle of a reply, so that the tokens decode to exactly that text."""

    def __init__(self, tokenizer: tokenizers.Tokenizer) -> None:
        self._tokenizer = tokenizer
        tokenizer.encode_special_tokens = True
        ids = [tokenizer.token_to_id(f"<0x{byte:02X}>") for byte in _SPACE_SIGN.encode()]
        self._sign_bytes = [id_ for id_ in ids if id_ is not None]

    def __call__(self, text: str) -> list[int]:
        # SentencePiece would read its own sign for a space as a space, so that sign is spelt in bytes.
        first, *rest = text.split(_SPACE_SIGN) if self._sign_bytes else [text]
        ids: list[int] = self._tokenizer.encode(first, add_special_tokens=False).ids
        for part in rest:
            ids += self._sign_bytes + self._tokenizer.encode(part, add_special_tokens=False).ids
        return ids

    def __reduce__(self) -> tuple[Any, ...]:
        """A tokenizer's own pickle loses `encode_special_tokens`."""
        return _Continuation, (self._tokenizer,)
