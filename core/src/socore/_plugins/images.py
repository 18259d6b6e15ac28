"""How a runner takes images. Its `Vision` makes embeddings, and they come back to it in batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from attrs import field, frozen

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image


@frozen(eq=False)
class Patches:
    """A run of places in a prompt that take an image's embeddings instead of tokens."""

    count: int
    bidirectional: bool = False
    """Each attends to all the others, so a step never ends among them."""
    offsets: NDArray[np.int32] | None = None
    """[3, count]: the time, row and column of each, for multimodal RoPE. Text goes on after the largest."""


@frozen(eq=False)
class Picture:
    """An image that is ready for the vision tower."""

    pieces: Sequence[str | Patches]
    """All that stands for it in a prompt. Special tokens are written as their text."""
    encode: Callable[[], Iterable[NDArray[np.float32]]]
    """Gives [rows, width] for all the patches, in any number of parts. It may be dropped after any part."""


class Vision(ABC):
    """A model's image processor and vision tower. Both run beside the engine's thread."""

    token: int
    """The id that a prompt has in the place of each patch."""

    @abstractmethod
    def read(self, image: Image) -> Picture:
        """Process an upright RGB image, or raise `ValueError`. Several threads may call it at once.

        One thread at a time runs the pictures' `encode`.
        """


@frozen(kw_only=True, eq=False)
class ImageSpan:
    """Patches where they stand in one sequence."""

    start: int
    patches: Patches
    embeddings: NDArray[np.float32] = field(repr=False)
    key: bytes
    """Equal only for equal embeddings."""

    @property
    def end(self) -> int:
        return self.start + self.patches.count
