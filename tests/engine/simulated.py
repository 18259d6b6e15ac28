"""A runner with no weights, for the states that a small real model cannot be led into."""

import queue
import zlib
from contextlib import contextmanager

import numpy as np
from attrs import define, field

from socore._config import EngineArgs
from socore._engine.engine import Engine
from socore._engine.messages import Delta, Failed, Job
from socore.platform import Limits, Runner, allowed_ids, pick
from tests.live import PATIENCE

TURN = 1
"""A special token. The reply is whatever follows the last one."""


class SimulatedRunner(Runner):
    """Its KV cache holds the tokens themselves, so a wrong slot or block changes the history it reads.

    It writes the first of `texts` that it still can, then an end token. Off those texts its logits are
    noise that depends on the whole history.
    """

    def __init__(self, vocabulary, texts=(), resample=True, copies=True, **limits):
        self.features = frozenset(["resample"] * resample + ["copies"] * copies)
        defaults = {"blocks": 256, "block_size": 4, "context": 512, "sequences": 16, "tokens": 64}
        self.limits = Limits(**{**defaults, "logit_rows": 64, **limits})
        self.vocabulary = vocabulary
        self.texts = [text.encode() for text in texts]
        self.batches = []
        self._sampled = None
        self._cache = np.full(self.limits.blocks * self.limits.block_size, -1)
        self._noise = np.random.default_rng(0).normal(size=2 * len(vocabulary.tokens)).astype(np.float32)

    def forward(self, batch):
        limits = self.limits
        assert len(batch.tokens) <= limits.tokens
        assert len(batch.logit_rows) <= limits.logit_rows
        assert len(batch.context_lengths) <= limits.sequences
        assert len(set(batch.slots.tolist())) == len(batch.slots)
        self.batches.append(batch)
        assert "copies" in self.features or not batch.copies
        caches = self._cache.reshape(-1, limits.block_size)
        for source, target in batch.copies:
            caches[target] = caches[source]
        self._cache[batch.slots] = batch.tokens
        owners = batch.query_offsets.searchsorted(batch.logit_rows, "right") - 1
        return [
            caches[batch.block_tables[owner]].ravel()[: batch.positions[row] + 1].tolist()
            for owner, row in zip(owners, batch.logit_rows, strict=True)
        ]

    def sample(self, handle, masks, draws):
        assert "resample" in self.features or handle is not self._sampled
        self._sampled, picks = handle, []
        for row, (history, draw) in enumerate(zip(handle, draws, strict=True)):
            logits = self._logits(history)
            ids = None if masks is None else allowed_ids(masks[row], len(logits))
            picks.append(pick(logits if ids is None else logits[ids], draw, ids))
        return picks

    def _logits(self, history):
        width = len(self.vocabulary.tokens)
        start = zlib.crc32(repr(history).encode()) % width
        logits = self._noise[start : start + width].copy()
        reply = history[len(history) - [*history[::-1], TURN].index(TURN) :]
        written = b"".join(self.vocabulary.tokens[token] for token in reply)
        for rank, rest in reversed(list(enumerate(self.continuations(written)))):
            for length in range(1, min(len(rest or b""), 12) + 1):
                token = next(self.vocabulary.starting_with(rest[:length]), None)
                if token is not None and self.vocabulary.tokens[token] == rest[:length]:
                    logits[token] = 1000 - 50 * rank + length
            if rest == b"":
                logits[self.vocabulary.end_ids[0]] = 1000 - 50 * rank
        return logits

    def continuations(self, written):
        """What the model would like to write next, best first. None keeps a rank empty."""
        return [text[len(written) :] if text.startswith(written) else None for text in self.texts]


@define
class Written:
    """All that a job gave."""

    deltas: list = field(factory=list)
    end: object = None

    @property
    def text(self):
        return "".join(delta.text for delta in self.deltas)

    @property
    def reasoning(self):
        return "".join(delta.reasoning for delta in self.deltas)

    @property
    def tokens(self):
        return [token for delta in self.deltas for token in delta.tokens]

    @property
    def error(self):
        return self.end.error if isinstance(self.end, Failed) else None


def collect(events):
    written = Written()
    while isinstance(event := events.get(timeout=PATIENCE), Delta):
        written.deltas.append(event)
    written.end = event
    return written


def submit(engine, job):
    events = queue.SimpleQueue()
    engine.submit(job, events.put)
    return events


def run(engine, *jobs):
    """Run the jobs together, and return what each wrote."""
    return [collect(events) for events in [submit(engine, job) for job in jobs]]


def job(vocabulary, prompt="Go.", max_tokens=64, **fields):
    return Job(prompt=(*vocabulary.encode(prompt), TURN), max_tokens=max_tokens, **fields)


@contextmanager
def running(runner, vocabulary, on_death=None, **settings):
    """An engine that must have every block back when it is left."""
    engine = Engine(runner, vocabulary, EngineArgs(**settings), on_death)
    try:
        yield engine
    finally:
        engine.close()
    assert engine.stats().kv_usage == 0
