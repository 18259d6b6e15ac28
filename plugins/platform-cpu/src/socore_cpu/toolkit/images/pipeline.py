"""Takes one request's images through their steps, so that it can be refused before the costly one."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from hashlib import blake2b
from typing import TYPE_CHECKING

from attrs import frozen

from socore.platform import ImageSpan, Patches, Picture, Vision

from .encoder import Encoded, Encoder
from .refusal import refuse

if TYPE_CHECKING:
    from PIL.Image import Image

_REQUESTS_AT_ONCE = 2
"""Processed pixels take tens of megabytes, so the other requests wait with their files alone."""


@frozen
class ImageFile:
    data: bytes
    param: str
    """Its place in the request, for errors."""
    low_detail: bool

    def key(self, cache_salt: str) -> bytes:
        digest = blake2b(repr((cache_salt, self.low_detail)).encode(), digest_size=32)
        digest.update(self.data)
        return digest.digest()


@frozen
class Images:
    """Those of one request, in order."""

    _encoder: Encoder
    _keys: Sequence[bytes]
    _images: Sequence[Picture | Encoded]

    @property
    def pieces(self) -> list[Sequence[str | Patches]]:
        return [image.pieces for image in self._images]

    async def spans(self, starts: Sequence[int]) -> tuple[ImageSpan, ...]:
        """Encode the images. `starts` has the place of each run of patches in the prompt."""
        spans: list[ImageSpan] = []
        for key, image in zip(self._keys, self._images, strict=True):
            encoded = image if isinstance(image, Encoded) else await self._encoder.encode(key, image)
            row = 0
            for patches in (piece for piece in encoded.pieces if isinstance(piece, Patches)):
                rows = encoded.embeddings[row : row + patches.count]
                start, own = starts[len(spans)], key + row.to_bytes(4)
                spans.append(ImageSpan(start=start, patches=patches, embeddings=rows, key=own))
                row += patches.count
        return tuple(spans)


class Pipeline:
    """The core makes one for any runner that has the feature `images`."""

    def __init__(self, vision: Vision, *, max_pixels: int, step_tokens: int, caching: bool) -> None:
        self._vision, self._max_pixels, self._step_tokens = vision, max_pixels, step_tokens
        self._encoder = Encoder(caching=caching)
        self._slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    @asynccontextmanager
    async def open(self, given: Sequence[tuple[bytes, str, bool]], cache_salt: str) -> AsyncIterator[Images]:
        """Decode and process images, each given as the fields of an `ImageFile`."""
        files = [ImageFile(*fields) for fields in given]
        keys = [await asyncio.to_thread(file.key, cache_salt) for file in files]
        images: dict[bytes, Picture | Encoded] = {
            key: encoded for key in keys if (encoded := self._encoder.cached(key))
        }
        # Of equal files, an error names the first.
        new = {key: files[keys.index(key)] for key in keys if key not in images}
        async with AsyncExitStack() as stack:
            if new and self._slots.locked():  # A bad file does not wait for its refusal.
                for file in new.values():
                    await asyncio.to_thread(self._decode, file)
            if new:
                await stack.enter_async_context(self._slots)
            for key, file in new.items():
                images[key] = self._encoder.cached(key) or await asyncio.to_thread(self._process, file)
            yield Images(self._encoder, keys, [images[key] for key in keys])

    def close(self) -> None:
        self._encoder.close()

    def _decode(self, file: ImageFile) -> "Image":
        from .decoding import decode  # Pillow is an extra.

        return decode(file.data, file.param, max_pixels=self._max_pixels, low_detail=file.low_detail)

    def _process(self, file: ImageFile) -> Picture:
        image = self._decode(file)
        try:
            picture = self._vision.read(image)
        except ValueError as error:
            refuse(file.param, f"is an image that the model's processor refuses: {error}", "invalid_image")
        for piece in picture.pieces:
            if isinstance(piece, Patches) and piece.bidirectional and piece.count > self._step_tokens:
                problem = f"needs a step of {piece.count} tokens, above the server's --max-num-batched-tokens"
                refuse(file.param, problem, "limit_exceeded")
        return picture
