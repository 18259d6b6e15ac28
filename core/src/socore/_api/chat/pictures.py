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


def tokenize(
    text: str, encode: Callable[[str], list[int]], images: Sequence[Pieces], filler: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the tokens of an expanded prompt, with `filler` for each patch, and where each run starts."""
    first, *rest = text.split(IMAGE)
    tokens, starts = encode(first), []
    runs = (piece for pieces in images for piece in pieces if isinstance(piece, Patches))
    for patches, after in zip(runs, rest, strict=True):
        starts.append(len(tokens))
        tokens += [filler] * patches.count + encode(after)
    return tuple(tokens), tuple(starts)
