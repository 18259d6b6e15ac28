"""Where the patches of an image stand under multimodal RoPE."""

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from socore.platform import Patches


@frozen(kw_only=True, eq=False)
class Tile(Patches):
    """Patches with a position on each of four axes. Each model has its own rule, and libmtmd knows them."""

    origin: NDArray[np.int32]
    """[4, count]: the positions in a prompt that begins with the tile."""
    per_position: NDArray[np.int32]
    """[4, count]: 1 where a position moves with the tile, and 0 where it is counted within the image."""
    per_image: NDArray[np.int32]
    """[4, count]: 1 where a position counts the images before this one."""
    length: int
    """The text after the tile goes on so many positions later."""

    def positions(self, start: int, images_before: int) -> NDArray[np.int32]:
        return self.origin + start * self.per_position + images_before * self.per_image
