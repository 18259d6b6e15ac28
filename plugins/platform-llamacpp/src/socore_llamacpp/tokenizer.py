"""Builds a Hugging Face tokenizer from a GGUF file's vocabulary.

The file only names its way to split text, and there are dozens of names for a few ways. So each known way is
tried, and the first that tokenises a probe exactly as libllama does is taken. What else libllama decides
by a name, it is asked about.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from socore_llamacpp.library import Attribute, Model

_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _BLANKS = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = (rf"{_LEAD}{_UPPER}*{_LOWER}+", rf"{_LEAD}{_UPPER}+{_LOWER}*")
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)|\s+"
_SPLITS = [
    [_GPT2],
    [r"\p{N}", _GPT2],
    *(
        [rf"{words}|{digits}|{signs}|{_BLANKS}"]
        for digits in (r"\p{N}{1,3}", r"\p{N}")
        for words, signs in (
            (rf"{_SUFFIX}|{_LEAD}\p{{L}}+", rf"{_SIGNS}[\r\n]*"),
            (rf"{_SUFFIX}|{_LEAD}[\p{{L}}\p{{M}}]+", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"),
            ("|".join(_CASED), rf"{_SIGNS}[\r\n/]*"),
            ("|".join(f"{each}{_SUFFIX}?" for each in _CASED), rf"{_SIGNS}[\r\n/]*"),
        )
    ),
    [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u30ff]+",
        rf"[!-/:-@\[-`{{-~][A-Za-z]+|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+"
        rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_BLANKS}",
    ],
]
_PROBE = (
    "I'm sure THEY'RE right, it's McDonald's: camelCaseName(x_1) costs $1234567.89 in 2024, or   42.\n\n"
    '  {"a": [1, 20], "b/c": "d"},\r\n\t\t</p>\n// note\n\n\n'
    "Zoë naïve e\u0301 Привет, мир! नमस्ते दुनिया สวัสดีครับ 東京タワーへ行く 你好世界。 مرحبا "
    "🦊👍🏽 ² ٣٤٥ .x -y  end "
)
_SPACE = "\u2581"
_CONTROL, _UNUSED = 3, 5
"""Of the values in `token_type`."""
_PROBED_TOKENS = 200


def build_tokenizer(metadata: Mapping[str, Any], model: Model) -> Tokenizer | None:
    """`metadata` has the keys under `tokenizer.ggml`. None if no known tokenizer agrees with libllama."""
    pieces, kinds = metadata["tokens"], dict(enumerate(metadata.get("token_type", ())))
    added = [
        AddedToken(
            pieces[id_],
            special=bool(attribute & (Attribute.CONTROL | Attribute.UNKNOWN)) or kinds[id_] == _CONTROL,
            lstrip=Attribute.LSTRIP in attribute,
            rstrip=Attribute.RSTRIP in attribute,
            normalized=False,
        )
        for id_, attribute in model.special_tokens().items()
    ]
    probe = _probe(pieces, [token.content for token in added if token.special])
    expected = model.tokenize(probe)
    for tokenizer in (
        _byte_level(metadata, model) if metadata["model"] == "gpt2" else _sentencepiece(metadata)
    ):
        tokenizer.add_tokens(added)
        if tokenizer.encode(probe).ids == expected:
            if (start := model.start_id()) is not None:
                tokenizer.post_processor = processors.TemplateProcessing(
                    single="start $A",
                    special_tokens=[{"id": "start", "ids": [start], "tokens": [pieces[start]]}],
                )
            return tokenizer
    return None


def _probe(pieces: Sequence[str], control_tokens: Sequence[str]) -> str:
    """Text in many scripts, words of the vocabulary, and control tokens where a chat has them."""
    # libllama merges by score where a file has no merges, so real words are the surest test of ours.
    words = " ".join(piece.strip(f"{_SPACE}\u0120") for piece in pieces[1000::97] if piece.isascii())
    turns = (f"{token}user\n{token}\n\nHi. {token} So{token}" for token in control_tokens[:_PROBED_TOKENS])
    return _PROBE + words + "".join(turns)


def _ids(metadata: Mapping[str, Any]) -> dict[str, int]:
    unused = {id_ for id_, kind in enumerate(metadata.get("token_type", ())) if kind == _UNUSED}
    return {piece: id_ for id_, piece in enumerate(metadata["tokens"]) if id_ not in unused}


def _merges(metadata: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (merge[: merge.index(" ", 1)], merge[merge.index(" ", 1) + 1 :])
        for merge in metadata.get("merges", ())
    ]


def _byte_level(metadata: Mapping[str, Any], model: Model) -> Iterator[Tokenizer]:
    ids = _ids(metadata)
    tokenizer = Tokenizer(models.BPE(ids, _merges(metadata)))
    tokenizer.decoder = decoders.ByteLevel()
    # If libllama gives a word a token that no merges lead to, it looks whole words up before it merges.
    special = model.special_tokens()
    unmerged = (
        piece for piece, id_ in ids.items() if id_ not in special and len(tokenizer.model.tokenize(piece)) > 1
    )
    tokenizer.model.ignore_merges = any(
        model.tokenize(tokenizer.decoder.decode([piece])) == [ids[piece]] for piece in unmerged
    )
    for patterns in _SPLITS:
        splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, as_bytes])
        yield tokenizer


def _sentencepiece(metadata: Mapping[str, Any]) -> Iterator[Tokenizer]:
    ids, scores = _ids(metadata), metadata.get("scores")
    merges = _merges(metadata)
    if scores and not merges:  # Two pieces merge as soon as the piece that they make scores best.
        halves = ((piece[:cut], piece[cut:]) for piece in ids for cut in range(1, len(piece)))
        merges = [(left, right) for left, right in halves if left in ids and right in ids]
        merges.sort(key=lambda pair: -scores[ids[pair[0] + pair[1]]])
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    for leading in ([], [normalizers.Prepend(_SPACE)]):
        tokenizer.normalizer = normalizers.Sequence([*leading, normalizers.Replace(" ", _SPACE)])
        yield tokenizer
