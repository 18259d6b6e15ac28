"""The vision tower's thread, and the embeddings that it has made."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from attrs import define, field, frozen
from cachetools import LRUCache
from numpy.typing import NDArray

from socore import CoreError, UnavailableError
from socore.platform import Patches, Picture

_CACHE_BYTES = 256 * 2**20


@frozen(eq=False)
class Encoded:
    pieces: Sequence[str | Patches]
    embeddings: NDArray[np.float32]


@define(eq=False)
class _Work:
    future: Future[Encoded] = field(init=False)
    waiters: int = 0
    dropped: threading.Event = field(factory=threading.Event)


class Encoder:
    """Its methods are for one event loop. Requests that bring one image at once share its encoding."""

    def __init__(self, *, caching: bool) -> None:
        self._cache: LRUCache[bytes, Encoded] = LRUCache(
            _CACHE_BYTES if caching else 0, lambda encoded: encoded.embeddings.nbytes
        )
        self._thread = ThreadPoolExecutor(1, "vision")
        self._running: dict[bytes, _Work] = {}
        self._closed = False

    def cached(self, key: bytes) -> Encoded | None:
        return self._cache.get(key)

    async def encode(self, key: bytes, picture: Picture) -> Encoded:
        if encoded := self.cached(key):
            return encoded
        self._check_open()
        if (work := self._running.get(key)) is None:
            work = self._running[key] = _Work()
            work.future = self._thread.submit(self._run, picture, work.dropped)
        work.waiters += 1
        try:
            encoded = await asyncio.shield(asyncio.wrap_future(work.future))
        finally:
            work.waiters -= 1
            if not work.waiters:
                del self._running[key]
                work.dropped.set()
        if encoded.embeddings.nbytes <= self._cache.maxsize:
            self._cache[key] = encoded
        return encoded

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown()

    def _check_open(self) -> None:
        if self._closed:
            raise UnavailableError("The server is shutting down.")

    def _run(self, picture: Picture, dropped: threading.Event) -> Encoded:
        parts: list[NDArray[np.float32]] = []
        coming = iter(picture.encode())
        while not (dropped.is_set() or self._closed) and (part := next(coming, None)) is not None:
            parts.append(part)
        if dropped.is_set():
            return Encoded((), np.zeros(0, np.float32))
        self._check_open()
        embeddings = np.concatenate(parts)
        if not np.isfinite(embeddings).all():
            problem = "The image's embeddings are not finite. The model may need a wider --dtype."
            raise CoreError(problem, code="model_failed")
        return Encoded(picture.pieces, embeddings)
