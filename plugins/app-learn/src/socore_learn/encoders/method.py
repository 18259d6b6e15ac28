"""Answering with a task's encoders. Requests that arrive together share their matrix products."""

import asyncio
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from safetensors.numpy import load_file

from socore.app import Conventions
from socore_learn.encoders.assembly import assemble
from socore_learn.encoders.choosing import Head, embed, probabilities
from socore_learn.encoders.network import Network, fetch
from socore_learn.encoders.shape import Shape
from socore_learn.encoders.tagging import Tagger
from socore_learn.records import Answer, Json

TAGGER, HEADS = "tagger", "options.safetensors"
_BATCH_CHARACTERS = 4000


class Encoders:
    def __init__(self, folder: Path, settings: Json, download_dir: str | None) -> None:
        def load(model: Json, adapter: Path | None = None) -> Network:
            return Network(fetch(model["model"], download_dir, model["revision"]), adapter)

        self._shape = shape = Shape.from_json(settings["shape"])
        self._tagger = None
        if shape.copied:
            network = load(settings["tagger"], folder / TAGGER)
            self._tagger = Tagger(network, shape.copied, Conventions(**settings["conventions"]))
        self._embedders = list(map(load, settings["embedders"]))
        tensors = load_file(folder / HEADS) if shape.chosen else {}
        self._heads = {
            leaf.name: Head(*(tensors[f"{leaf.name}:{part}"] for part in Head._fields))
            for leaf in shape.chosen
        }
        self._waiting: deque[tuple[str, asyncio.Future[Answer]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def answer(self, text: str) -> Answer:
        self._waiting.append((text, future := asyncio.Future[Answer]()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await future

    def answer_all(self, texts: Sequence[str]) -> list[Answer]:
        spans = self._tagger.find(texts) if self._tagger else [[] for _ in texts]
        options: list[Json] = [{} for _ in texts]
        if self._heads:
            embeddings = embed(self._embedders, texts)
            for leaf in self._shape.chosen:
                chances = probabilities(self._heads[leaf.name].logits(embeddings), several=leaf.is_item)
                for row, each in zip(options, chances.tolist(), strict=True):
                    row[leaf.name] = each
        return [assemble(self._shape, *each) for each in zip(spans, options, strict=True)]

    async def _work(self) -> None:
        while self._waiting:
            batch, size = list[tuple[str, asyncio.Future[Answer]]](), 0
            while self._waiting and size < _BATCH_CHARACTERS:
                text, future = self._waiting.popleft()
                if not future.cancelled():
                    batch.append((text, future))
                    size += len(text)
            if not batch:
                continue
            try:
                answers = await asyncio.to_thread(self.answer_all, [text for text, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), answer in zip(batch, answers, strict=True):
                    if not future.done():
                        future.set_result(answer)
