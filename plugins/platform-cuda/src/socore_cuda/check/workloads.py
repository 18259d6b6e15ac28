"""Steps to put a runner through."""

import time
from collections.abc import Sequence
from statistics import median

import numpy as np
from numpy.typing import NDArray

from socore.platform import Batch, ConfigError, Draw, Runner, allowed_ids
from socore_cuda.check.shapes import Shape

_Span = tuple[int, int, int]  # sequence, first position, end
_SCORED = 16


class Workload:
    """Random texts, each with blocks of its own that are scattered through the cache."""

    def __init__(self, shape: Shape, block_size: int) -> None:
        self._shape, self._block_size = shape, block_size
        self._width: int = shape.config["vocab_size"]
        self.sequences = max(*shape.decode_batches, shape.masked_batch)
        self.context = 2 * shape.prompt + shape.steps + 8
        random, blocks = np.random.default_rng(0), -(-self.context // block_size)
        self.texts = random.integers(3, self._width, (self.sequences, self.context), dtype=np.int32)
        self._tables = random.permutation(self.sequences * blocks).astype(np.int32).reshape(-1, blocks)
        self.blocks = self._tables.size
        words = (self.sequences, -(-self._width // 32))
        self._masks = random.integers(-(2**31), 2**31, words, dtype=np.int32)

    def scores(self, runner: Runner) -> NDArray[np.float64]:
        """The log-probabilities of the texts' own tokens, over chunked prompts, drafts and single tokens."""
        if runner.limits.blocks < self.blocks:
            raise ConfigError(
                f"The checks need {self.blocks} KV blocks, and only {runner.limits.blocks} fit."
            )
        n = self._shape.prompt
        steps = [
            [(0, 0, n), (1, 0, 3)],
            [(0, n, 2 * n), (1, 3, 4), (2, 0, n // 2 + 1)],
            [(2, n // 2 + 1, n // 2 + 6), (0, 2 * n, 2 * n + 1), (1, 4, 7)],
            [(0, 2 * n + 1, 2 * n + 2)],
            [(1, 7, 8), (0, 2 * n + 2, 2 * n + 3)],
        ]
        picks = []
        for spans in steps:
            following = np.concatenate(
                [self.texts[text, start + 1 : end + 1][-_SCORED:] for text, start, end in spans]
            )
            draws = [Draw(token=token, logprobs=0) for token in following.tolist()]
            picks += runner.sample(runner.forward(self._batch(spans, rows=_SCORED)), None, draws)
        return np.array([pick.logprob for pick in picks], np.float64)

    def escapes(self, runner: Runner) -> int:
        """Count the picks, greedy and random, that fall outside their masks."""
        batch = self._batch([(text, 0, 1) for text in range(self.sequences)], rows=1)
        allowed = [allowed_ids(mask, self._width) for mask in self._masks]
        escapes = 0
        for draw in (Draw(), Draw(temperature=1, uniform=0.7), Draw(temperature=1, top_p=0.9, uniform=0.2)):
            picks = runner.sample(runner.forward(batch), self._masks, [draw] * self.sequences)
            escapes += sum(pick.token not in ids for pick, ids in zip(picks, allowed, strict=True))
        return escapes

    def step_seconds(self, runner: Runner, count: int) -> tuple[float, float]:
        """The median greedy step of `count` sequences: without masks, and with them."""
        prompt, draws = self._shape.prompt, [Draw()] * count
        for text in range(count):
            runner.forward(self._batch([(text, 0, prompt)], rows=0))
        plain: list[float] = []
        masked: list[float] = []
        for position in range(prompt, prompt + self._shape.steps + 1):
            batch = self._batch([(text, position, position + 1) for text in range(count)], rows=1)
            for times, masks in ((plain, None), (masked, self._masks[:count])):
                started = time.perf_counter()
                runner.sample(runner.forward(batch), masks, draws)  # returns once the device is done
                times.append(time.perf_counter() - started)
        return median(plain[1:]), median(masked[1:])  # the first step also waited for the prompts

    def _batch(self, spans: Sequence[_Span], *, rows: int) -> Batch:
        """One step, with logits for the last `rows` tokens of each span."""
        texts, starts, ends = np.array(spans, np.int32).T
        owners = np.repeat(texts, ends - starts)
        positions = np.concatenate([np.arange(start, end, dtype=np.int32) for _, start, end in spans])
        blocks, offsets = np.divmod(positions, self._block_size)
        return Batch(
            tokens=self.texts[owners, positions],
            positions=positions,
            slots=self._tables[owners, blocks] * self._block_size + offsets,
            query_offsets=np.append(0, (ends - starts).cumsum()).astype(np.int32),
            context_lengths=ends,
            block_tables=self._tables[texts],
            logit_rows=np.flatnonzero(positions >= np.repeat(ends, ends - starts) - rows).astype(np.int32),
        )
