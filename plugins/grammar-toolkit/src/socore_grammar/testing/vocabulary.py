"""A small vocabulary with the awkward features of real ones."""

from socore.backend import Vocabulary

# Tokens that span JSON punctuation, span two nodes of a tree, or hold part of a character.
_MERGED = [
    *(
        text.encode()
        for text in ('{"', '":', '": "', '", "', '"}', '"]', '":"', "}<", "]}", "},", ", ", "  ")
    ),
    *(
        text.encode()
        for text in ("\n  ", '\\"', "\\n", "ab", "abc", "bc", "name", "true", "null", "10", "00")
    ),
    *(
        text.encode()
        for text in ("call", " <", "</", ">{", "> ", "``", "tea", "cat", "cats", "é", "éa", " the")
    ),
    b' "',
    b' ["',
    "😀".encode()[:2],
    "😀".encode()[2:] + b'"',
]
_ORDINARY = [bytes([byte]) for byte in range(256)] + _MERGED
_SPECIAL = [b"<|end|>", b"<|eot|>", b"<|tool|>", b"<|user|>", b"", b""]
_IDS = {data: token for token, data in enumerate(_ORDINARY)}

TOOL = len(_ORDINARY) + _SPECIAL.index(b"<|tool|>")
USER = len(_ORDINARY) + _SPECIAL.index(b"<|user|>")


def _longest_first(text: str) -> list[int]:
    data, tokens, at = text.encode(), [], 0
    while at < len(data):
        piece = next(data[at:end] for end in range(at + 4, at, -1) if data[at:end] in _IDS)
        tokens.append(_IDS[piece])
        at += len(piece)
    return tokens


VOCABULARY = Vocabulary(
    tokens=(*_ORDINARY, *_SPECIAL),
    special_ids=frozenset(range(len(_ORDINARY), len(_ORDINARY) + len(_SPECIAL))),
    end_ids=(len(_ORDINARY), len(_ORDINARY) + 1),
    encode=_longest_first,
)
"""Token `n` is byte `n` up to 255. The last word of a mask is partly used."""
