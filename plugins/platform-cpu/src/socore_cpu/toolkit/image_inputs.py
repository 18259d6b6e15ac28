"""What the images of a batch change in its forward pass."""

from __future__ import annotations

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from socore.platform import Batch


@frozen(kw_only=True)
class ImageInputs:
    rows: NDArray[np.int64]
    """Indices into the batch's tokens."""
    embeddings: NDArray[np.float32]
    """[rows, width], in place of those tokens' embeddings after any scaling."""
    rope_positions: NDArray[np.int32] | None
    """[3, tokens], for multimodal RoPE."""
    horizons: NDArray[np.int32]
    """[tokens], the last position that each attends to."""

    @classmethod
    def of(cls, batch: Batch) -> ImageInputs | None:
        """None if the step is as it would be without images."""
        if not batch.images:
            return None
        rows: list[int] = []
        embeddings = []
        horizons, rope = batch.positions.copy(), np.tile(batch.positions, (3, 1))
        turned = False
        for spans, first, end in zip(
            batch.images, batch.query_offsets, batch.query_offsets[1:], strict=False
        ):
            positions = batch.positions[first:end]
            for span in spans:
                inside = first + np.flatnonzero((span.start <= positions) & (positions < span.end))
                places = batch.positions[inside] - span.start
                rows += inside.tolist()
                embeddings.append(span.embeddings[places])
                if span.patches.bidirectional:
                    horizons[inside] = span.end - 1
                if (offsets := span.patches.offsets) is not None:
                    rope[:, inside] += offsets[:, places] - places
                    rope[:, first:end][:, positions >= span.end] += offsets.max() + 1 - span.patches.count
                    turned = True
        if not (rows or turned):
            return None
        return cls(
            rows=np.array(rows, np.int64),
            embeddings=np.concatenate(embeddings),
            rope_positions=rope if turned else None,
            horizons=horizons,
        )
