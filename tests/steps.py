"""Runs steps through a runner, and compares their log-probabilities with those of transformers."""

import numpy as np
import pytest
from attrs import evolve

from socore.platform import Draw
from socore.testing import Chunk, make_batch

BLOCK = 16


def check_step(runner, model, chunks, copies=(), tolerance=1e-3):
    handle = runner.forward(evolve(make_batch(chunks, BLOCK), copies=copies))
    rows = [row for each in chunks for row in model.logits(each.tokens)[len(each.tokens) - each.rows :]]
    picks = runner.sample(handle, None, [Draw(logprobs=10)] * len(rows)) if rows else []
    for pick, row in zip(picks, rows, strict=True):
        ids, logprobs = zip(*pick.top, strict=True)
        assert logprobs == pytest.approx(row[list(ids)] - np.logaddexp.reduce(row), abs=tolerance)


def check_random_steps(runner, model):
    """Prompts, drafts, rewinds and forks of three sequences, which bring up to 80 tokens each."""
    random = np.random.default_rng(0)
    free = iter(random.permutation(runner.limits.blocks).tolist())
    sequences, shared = [([], []) for _ in range(3)], set()
    for _ in range(25):
        chunks, copies, before = [], [], list(sequences)
        chosen = random.permutation(3)[: random.integers(1, 4)]
        parents = {index: random.integers(3) if random.random() < 0.2 else index for index in chosen}
        shared.update(*(before[parent][1] for index, parent in parents.items() if parent != index))
        for index, parent in parents.items():
            tokens, blocks = before[parent]
            back = random.choice([0, 0, 0, 1, 5, 20, 70])
            start = int(np.clip(len(tokens) - back, 0, runner.limits.context - 80))
            count, whole = int(random.choice([1, 1, 2, 7, 30, 80])), start // BLOCK
            own = [next(free) for _ in range(whole, -(-(start + count) // BLOCK))]
            if start % BLOCK and "copies" in runner.features:
                copies.append((blocks[whole], own[0]))
            elif start % BLOCK and blocks[whole] not in shared:
                own[0] = blocks[whole]
            else:
                start -= start % BLOCK
            new = random.integers(3, 200, count).tolist()
            sequences[index] = (tokens[:start] + new, blocks[:whole] + own)
            chunks.append(Chunk(*sequences[index], start, min(count, random.choice([0, 1, 1, 7]))))
        check_step(runner, model, chunks, copies)
