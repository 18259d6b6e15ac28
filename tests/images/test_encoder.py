"""When the vision tower runs, with a picture whose tiles wait to be let through."""

import asyncio
import threading

import numpy as np
import pytest

from socore.platform import Patches, Picture
from socore_cpu.toolkit.images.encoder import Encoder
from tests.live import PATIENCE


class Tiles:
    def __init__(self):
        self.begun, self.go, self.made = threading.Event(), threading.Event(), 0
        self.picture = Picture([Patches(3)], self._encode)

    def _encode(self):
        for _ in range(3):
            self.begun.set()
            self.go.wait(PATIENCE)
            self.made += 1
            yield np.ones((1, 4), np.float32)


@pytest.mark.parametrize(("caching", "made"), [(True, 3), (False, 6)])
def test_one_image_is_encoded_once_though_its_first_request_leaves(caching, made):
    tiles, encoder = Tiles(), Encoder(caching=caching)

    async def run():
        first, second = (asyncio.create_task(encoder.encode(b"a", tiles.picture)) for _ in range(2))
        await asyncio.to_thread(tiles.begun.wait)
        first.cancel()
        await asyncio.wait([first])
        tiles.go.set()
        assert (await second).embeddings.shape == (3, 4)
        await encoder.encode(b"a", tiles.picture)

    asyncio.run(run())
    assert tiles.made == made


def test_the_work_ends_with_the_tile_in_hand_when_nobody_waits():
    tiles, queued, later, encoder = Tiles(), Tiles(), Tiles(), Encoder(caching=True)

    async def run():
        tasks = [
            asyncio.create_task(encoder.encode(*each))
            for each in ((b"a", tiles.picture), (b"b", queued.picture))
        ]
        await asyncio.to_thread(tiles.begun.wait)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for each in (tiles, queued, later):
            each.go.set()
        await encoder.encode(b"a", later.picture)

    asyncio.run(run())
    assert (tiles.made, queued.made, later.made) == (1, 0, 3)
