"""Takes one request's images through their steps, so that it can be refused before the costly one."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from hashlib import blake2b
from typing import TYPE_CHECKING

from attrs import frozen

from socore._api.chat.messages import ImagePart
from socore._api.images.encoder import Encoded, Encoder
from socore._api.images.sources import fetch, is_data_url, read_data_url
from socore._api.wire import refuse
from socore._config import EngineArgs, FrontendArgs
from socore._errors import ConfigError
from socore._models.vision import missing_for_images
from socore._plugins.images import ImageSpan, Patches, Picture
from socore._plugins.runner import Checkpoint, Runner

if TYPE_CHECKING:
    from PIL.Image import Image

_REQUESTS_AT_ONCE = 2
"""Processed pixels take tens of megabytes, so the other requests wait with their files alone."""


@frozen
class _File:
    part: ImagePart
    data: bytes
    key: bytes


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


class ImageReader:
    def __init__(
        self, runner: Runner, platform: str, checkpoint: Checkpoint, args: EngineArgs, frontend: FrontendArgs
    ) -> None:
        self._vision = runner.vision if "images" in runner.features else None
        if args.mm_processor_kwargs and not self._vision:
            raise ConfigError(
                f"--mm-processor-kwargs has no use: {args.model} takes no images on {platform}."
            )
        self._missing = missing_for_images(checkpoint)
        self.supported = self._vision is not None
        self.token = self._vision.token if self._vision else 0
        self._step_tokens = runner.limits.tokens
        self._platform, self._args, self._frontend = platform, args, frontend
        self._encoder = Encoder(caching=args.enable_prefix_caching)
        self._slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    @asynccontextmanager
    async def open(self, parts: Sequence[ImagePart], cache_salt: str) -> AsyncIterator[Images]:
        self._check(parts)
        files = [await self._file(part, cache_salt) for part in parts]
        images: dict[bytes, Picture | Encoded] = {
            file.key: encoded for file in files if (encoded := self._encoder.cached(file.key))
        }
        new = {file.key: file for file in reversed(files) if file.key not in images}
        async with AsyncExitStack() as stack:
            if new and self._slots.locked():  # A bad file does not wait for its refusal.
                for file in new.values():
                    await asyncio.to_thread(self._decode, file)
            if new:
                await stack.enter_async_context(self._slots)
            for key, file in new.items():
                images[key] = self._encoder.cached(key) or await asyncio.to_thread(self._process, file)
            yield Images(self._encoder, [file.key for file in files], [images[file.key] for file in files])

    def close(self) -> None:
        self._encoder.close()

    def _check(self, parts: Sequence[ImagePart]) -> None:
        if len(parts) > (limit := self._args.max_images):
            problem = f"is one image more than the limit of {limit} (--limit-mm-per-prompt)"
            refuse(parts[limit].param, problem, "limit_exceeded")
        if parts and not self._vision:
            problem = f"is an image, and {self._args.model} takes none on the platform {self._platform}"
            if self._missing:
                problem += f". {self._missing.removesuffix('.')}"
            refuse(parts[0].param, problem, "images_unsupported")

    async def _file(self, part: ImagePart, cache_salt: str) -> _File:
        if is_data_url(part.url):
            data = await asyncio.to_thread(read_data_url, part.url, part.param)
        else:
            data = await fetch(part.url, part.param, self._frontend)
        key = blake2b(repr((cache_salt, part.low_detail)).encode(), digest_size=32)
        await asyncio.to_thread(key.update, data)
        return _File(part, data, key.digest())

    def _decode(self, file: _File) -> "Image":
        from socore._api.images.decoding import decode  # Pillow is an extra.

        limit = self._frontend.max_image_pixels
        return decode(file.data, file.part.param, max_pixels=limit, low_detail=file.part.low_detail)

    def _process(self, file: _File) -> Picture:
        assert self._vision
        image = self._decode(file)
        try:
            picture = self._vision.read(image)
        except ValueError as error:
            refuse(
                file.part.param, f"is an image that the model's processor refuses: {error}", "invalid_image"
            )
        for piece in picture.pieces:
            if isinstance(piece, Patches) and piece.bidirectional and piece.count > self._step_tokens:
                problem = f"needs a step of {piece.count} tokens, above the server's --max-num-batched-tokens"
                refuse(file.part.param, problem, "limit_exceeded")
        return picture
