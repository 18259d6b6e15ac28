"""The parts from which a Hugging Face tokenizer is built for a GGUF file's vocabulary.

A `vocabulary` is the file's metadata under `tokenizer.ggml`.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from attrs import frozen
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

SPACE = "\u2581"

_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _BLANKS = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = (rf"{_LEAD}{_UPPER}*{_LOWER}+", rf"{_LEAD}{_UPPER}+{_LOWER}*")
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)|\s+"
_WORDS = {
    "letters": (rf"{_SUFFIX}|{_LEAD}\p{{L}}+", rf"{_SIGNS}[\r\n]*"),
    "marks": (rf"{_SUFFIX}|{_LEAD}[\p{{L}}\p{{M}}]+", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"),
    "cased": ("|".join(_CASED), rf"{_SIGNS}[\r\n/]*"),
    "cased with suffixes": ("|".join(f"{each}{_SUFFIX}?" for each in _CASED), rf"{_SIGNS}[\r\n/]*"),
}
SPLITS = {
    "gpt2": [_GPT2],
    "gpt2, 1 digit": [r"\p{N}", _GPT2],
    **{
        f"{name}, {count}": [rf"{words}|{digits}|{signs}|{_BLANKS}"]
        for count, digits in (("3 digits", r"\p{N}{1,3}"), ("1 digit", r"\p{N}"))
        for name, (words, signs) in _WORDS.items()
    },
    "deepseek": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u30ff]+",
        rf"[!-/:-@\[-`{{-~][A-Za-z]+|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+"
        rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_BLANKS}",
    ],
}
"""The ways in which byte-level tokenizers split text into words."""


class TokenType(IntEnum):
    """Of the values in `token_type`."""

    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5


@frozen
class Tokenization:
    """What llama.cpp makes of a vocabulary."""

    tokenizer: Tokenizer | None
    """None if it is of a kind that is not known."""
    start_id: int | None
    """The BOS token, if it goes before every prompt."""
    end_ids: Sequence[int]


def byte_level(vocabulary: Mapping[str, Any]) -> Tokenizer:
    """It needs a `word_splitter` too."""
    tokenizer = Tokenizer(models.BPE(token_ids(vocabulary), _merges(vocabulary)))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def word_splitter(name: str) -> pre_tokenizers.PreTokenizer:
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in SPLITS[name]]
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([*splits, as_bytes])


def sentencepiece(vocabulary: Mapping[str, Any]) -> Tokenizer:
    """It needs a `space_marker` too."""
    ids, scores = token_ids(vocabulary), vocabulary.get("scores")
    merges = _merges(vocabulary)
    if scores and not merges:  # Two pieces merge as soon as the piece that they make scores best.
        halves = ((piece[:cut], piece[cut:]) for piece in ids for cut in range(1, len(piece)))
        merges = [(left, right) for left, right in halves if left in ids and right in ids]
        merges.sort(key=lambda pair: -scores[ids[pair[0] + pair[1]]])
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    return tokenizer


def space_marker(*, leading: bool) -> normalizers.Normalizer:
    """With `leading`, each text begins with a space."""
    return normalizers.Sequence([*[normalizers.Prepend(SPACE)] * leading, normalizers.Replace(" ", SPACE)])


def token_ids(vocabulary: Mapping[str, Any]) -> dict[str, int]:
    unused = {id_ for id_, kind in enumerate(vocabulary.get("token_type", ())) if kind == TokenType.UNUSED}
    return {piece: id_ for id_, piece in enumerate(vocabulary["tokens"]) if id_ not in unused}


def _merges(vocabulary: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (merge[: merge.index(" ", 1)], merge[merge.index(" ", 1) + 1 :])
        for merge in vocabulary.get("merges", ())
    ]
