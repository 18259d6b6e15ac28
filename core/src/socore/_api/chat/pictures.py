"""Lays a prompt's tokens out around its images."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from socore._api.chat.messages import IMAGE
from socore._api.wire import refuse
from socore._plugins.images import Patches

Pieces: TypeAlias = Sequence[str | Patches]


def lay_out(
    text: str, images: Sequence[Pieces], filler: int, encode: Callable[[str], list[int]]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the tokens of a rendered prompt, and where each run of patches starts."""
    waiting, *rest = text.split(IMAGE)
    if len(rest) != len(images):
        refuse("messages", f"has {len(images)} images, and the model's chat template writes {len(rest)}")
    tokens: list[int] = []
    starts = []
    for pieces, after in zip(images, rest, strict=True):
        for piece in (*pieces, after):
            if isinstance(piece, str):
                waiting += piece
            else:
                tokens += encode(waiting)
                starts.append(len(tokens))
                tokens += [filler] * piece.count
                waiting = ""
    if starts and not waiting:
        refuse("messages", "must not end in an image, with no text after it to go on from")
    return (*tokens, *encode(waiting)), tuple(starts)
