"""Lays a prompt out around its images."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from socore._api.chat.messages import IMAGE
from socore._api.wire import refuse
from socore._plugins.images import Patches

Pieces: TypeAlias = Sequence[str | Patches]


def expand(text: str, images: Sequence[Pieces]) -> str:
    """Write each image's pieces into a rendered prompt. Each run of patches leaves one mark."""
    first, *rest = text.split(IMAGE)
    if len(rest) != len(images):
        refuse("messages", f"has {len(images)} images, and the model's chat template writes {len(rest)}")
    pieces = (piece for own, after in zip(images, rest, strict=True) for piece in (*own, after))
    text = first + "".join(piece if isinstance(piece, str) else IMAGE for piece in pieces)
    if text.endswith(IMAGE):
        refuse("messages", "must not end in an image, with no text after it to go on from")
    return text


def tokenize(text: str, encode: Callable[[str], list[int]]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the tokens of an expanded prompt, and the index before which each run of patches goes."""
    tokens: list[int] = []
    ends = []
    for part in text.split(IMAGE):
        tokens += encode(part)
        ends.append(len(tokens))
    return tuple(tokens), tuple(ends[:-1])


def fill(
    tokens: Sequence[int], gaps: Sequence[int], images: Sequence[Pieces], filler: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Put the runs of patches in. Return the tokens, and where each run starts."""
    filled, starts = list(tokens), []
    runs = (piece for pieces in images for piece in pieces if isinstance(piece, Patches))
    for gap, patches in zip(gaps, runs, strict=True):
        starts.append(start := gap + len(filled) - len(tokens))
        filled[start:start] = [filler] * patches.count
    return tuple(filled), tuple(starts)
