"""Checks one request's images. The toolkit fetches, decodes and encodes them."""

import asyncio
import base64
import binascii
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from urllib.parse import unquote_to_bytes

from socore._api.chat.messages import ImagePart
from socore._api.chat.pictures import Pieces
from socore._api.wire import refuse
from socore._config import EngineArgs, FrontendArgs
from socore._errors import ConfigError
from socore._models.vision import missing_for_images
from socore._plugins.images import ImageSpan
from socore._plugins.runner import Checkpoint, Runner
from socore._plugins.toolkits import toolkit_module


class Images:
    """Those of a request that has none. The pipeline's have the same members."""

    pieces: Sequence[Pieces] = ()

    async def spans(self, starts: Sequence[int]) -> tuple[ImageSpan, ...]:
        """Encode the images. `starts` has the place of each run of patches in the prompt."""
        return ()


class ImageReader:
    def __init__(
        self, runner: Runner, platform: str, checkpoint: Checkpoint, args: EngineArgs, frontend: FrontendArgs
    ) -> None:
        vision = runner.vision if "images" in runner.features else None
        if args.mm_processor_kwargs and not vision:
            raise ConfigError(
                f"--mm-processor-kwargs has no use: {args.model} takes no images on {platform}."
            )
        self._missing = missing_for_images(checkpoint)
        self.supported = vision is not None
        self.token = vision.token if vision else 0
        self._platform, self._args, self._frontend = platform, args, frontend
        if vision:
            self._fetch = toolkit_module("images.fetching").fetch
            self._pipeline = toolkit_module("images.pipeline").Pipeline(
                vision,
                max_pixels=frontend.max_image_pixels,
                step_tokens=runner.limits.tokens,
                caching=args.enable_prefix_caching,
            )

    @asynccontextmanager
    async def open(self, parts: Sequence[ImagePart], cache_salt: str) -> AsyncIterator[Images]:
        if not parts:
            yield Images()
            return
        self._check(parts)
        files = [(await self._read(part), part.param, part.low_detail) for part in parts]
        async with self._pipeline.open(files, cache_salt) as images:
            yield images

    def close(self) -> None:
        if self.supported:
            self._pipeline.close()

    def _check(self, parts: Sequence[ImagePart]) -> None:
        if len(parts) > (limit := self._args.max_images):
            problem = f"is one image more than the limit of {limit} (--limit-mm-per-prompt)"
            refuse(parts[limit].param, problem, "limit_exceeded")
        if not self.supported:
            problem = f"is an image, and {self._args.model} takes none on the platform {self._platform}"
            if self._missing:
                problem += f". {self._missing.removesuffix('.')}"
            refuse(parts[0].param, problem, "images_unsupported")

    async def _read(self, part: ImagePart) -> bytes:
        if is_data_url(part.url):
            return await asyncio.to_thread(read_data_url, part.url, part.param)
        return bytes(await self._fetch(part.url, part.param, self._frontend))


def is_data_url(url: str) -> bool:
    return url[:5].lower() == "data:"


def read_data_url(url: str, param: str) -> bytes:
    """The media type is passed over, since clients often guess it wrongly."""
    head, _, data = url.partition(",")
    if not head.lower().endswith(";base64"):
        refuse(param, "must have the form data:image/png;base64,DATA", "invalid_image")
    try:
        return base64.b64decode(unquote_to_bytes(data).translate(None, b" \t\r\n"), validate=True)
    except binascii.Error as error:
        refuse(param, f"is not valid base64: {error}", "invalid_image")
