"""The bookkeeping of recurrent state, on a model whose state is the list of the tokens that it has seen."""

import random

import numpy as np
import pytest

from socore._engine.batch import Feed, make_batch
from socore.platform import ConfigError, Limits
from socore_cpu.toolkit.states import MAX_REPLAY, NONE, REWIND, STRIDE, RecurrentStates, StateSizes

BLOCK = 16


class Recorder:
    def __init__(self, *, tokens=64, sequences=4, states=32):
        limits = Limits(
            blocks=4096, block_size=BLOCK, context=2048, sequences=sequences, tokens=tokens, logit_rows=tokens
        )
        sizes = StateSizes(
            sequences=sequences, states=states, rows=(sequences + 1) * MAX_REPLAY, idle_states=states
        )
        self.book, self.limits = RecurrentStates(limits, sizes), limits
        self.states, self.rows = {NONE: []}, {}
        self.blocks, self.copies = iter(range(limits.blocks)), []

    def fork(self, parent, length):
        """A sequence is its tokens and its blocks."""
        tokens, blocks = parent[0][:length], parent[1][: length // BLOCK]
        if length % BLOCK:
            blocks.append(next(self.blocks))
            self.copies.append((parent[1][length // BLOCK], blocks[-1]))
        return tokens, blocks

    def batch(self, *steps):
        """Each step is a sequence, its new tokens, and how many of the last have logits."""
        feeds = []
        for (tokens, blocks), new, logits in steps:
            while len(blocks) * BLOCK < len(tokens) + len(new):
                blocks.append(next(self.blocks))
            feeds.append(Feed(new, len(tokens), blocks, range(len(new) - logits, len(new)), None, ()))
            tokens += new
        copies, self.copies = self.copies, []
        return make_batch(feeds, BLOCK, copies)

    def step(self, *steps):
        """Check what every logit row has seen, and return how many tokens were fed again."""
        batch, fed = self.batch(*steps), 0
        for each in self.book.passes(batch):
            fed += len(each.batch.tokens)
            seen = self.run(each)
        assert seen == [
            tokens[:end] for (tokens, _), _, n in steps for end in range(len(tokens) - n + 1, len(tokens) + 1)
        ]
        return fed - len(batch.tokens)

    def run(self, each):
        batch, seen = each.batch, []
        assert len(batch.tokens) <= self.limits.tokens
        for written, read in (
            ([run.target for run in each.runs], [run.source for run in each.runs]),
            (each.journal.tolist(), [row for run in each.runs for row in run.replay]),
        ):
            written = [index for index in written if index != NONE]
            assert len(set(written) - set(read)) == len(written)
        for run, first, end in zip(each.runs, batch.query_offsets, batch.query_offsets[1:], strict=False):
            source = self.states[run.source]
            before = source + [self.rows[row] for row in run.replay]
            assert len(source) % STRIDE == 0
            assert len(before) == batch.positions[first]
            history = before + batch.tokens[first:end].tolist()
            if run.target != NONE:
                self.states[run.target] = history[: len(source) + run.save_after]
            seen += [history[: batch.positions[row] + 1] for row in batch.logit_rows if first <= row < end]
        self.rows.update(zip(each.journal.tolist(), batch.tokens.tolist(), strict=True))
        return seen

    def read(self, sequence, tokens):
        chunks = [tokens[at : at + 48] for at in range(0, len(tokens), 48)]
        return sum(self.step((sequence, chunk, int(chunk is chunks[-1]))) for chunk in chunks)


def text(count):
    return np.random.default_rng(count).integers(1000, size=count).tolist()


@pytest.mark.parametrize(("tokens", "states"), [(4, 5), (64, 5), (200, 40)])
def test_every_row_sees_its_own_history_however_few_states_there_are(tokens, states):
    rng, recorder = random.Random(tokens), Recorder(tokens=tokens, states=states)
    sequences = [([], [])]
    for _ in range(150):
        parent = rng.choice(sequences)
        back = rng.choice([0, 3, 20, rng.randint(0, len(parent[0]))])
        sequences = [*sequences[-7:], recorder.fork(parent, max(len(parent[0]) - back, 0))]
        steps = []
        for sequence in rng.sample(sequences, min(len(sequences), rng.randint(1, 4))):
            new = [rng.randrange(1000) for _ in range(rng.choice([1, rng.randint(1, tokens // 4)]))]
            steps.append((sequence, new, rng.choice([0, 1, len(new)])))
        recorder.step(*steps)


def test_rejected_drafts_and_forks_feed_nothing_again():
    rng, recorder, sequence = random.Random(0), Recorder(), ([], [])
    recorder.read(sequence, text(100))
    for _ in range(100):
        draft, branch = text(rng.randint(1, REWIND + 1)), recorder.fork(sequence, len(sequence[0]) - 2)
        assert recorder.step((sequence, draft, len(draft)), (branch, text(5), 2)) == 0
        del sequence[0][len(sequence[0]) - rng.randrange(len(draft)) :]


def test_a_shared_prefix_is_read_again_only_once():
    recorder, first, again = Recorder(states=8), ([], []), []
    recorder.read(first, text(400))
    for _ in range(6):
        sequence = recorder.fork(first, 205)
        again.append(recorder.read(sequence, text(70)))
        for token in text(120):
            recorder.step((sequence, [token], 1))
    assert again[0] > STRIDE > max(again[1:])


@pytest.mark.parametrize("length", [100, 140])
def test_the_next_turn_resumes_near_the_end_of_the_last_prompt(length):
    recorder, first = Recorder(), ([], [])
    recorder.read(first, text(length))
    for token in text(120):
        recorder.step((first, [token], 1))
    assert recorder.read(recorder.fork(first, length - 4), text(30)) < 2 * STRIDE


def test_entries_of_a_pass_that_failed_are_not_trusted():
    recorder, sequence = Recorder(), ([], [])
    recorder.read(sequence, text(40))
    next(recorder.book.passes(recorder.batch((sequence, text(40), 0))))
    assert recorder.step((sequence, [1], 1)) == 80


def test_a_batch_that_breaks_the_limits_is_refused():
    recorder = Recorder(sequences=1)
    with pytest.raises(ValueError, match="at most 1 sequences"):
        recorder.step((([], []), [1], 1), (([], []), [2], 1))
    batch = recorder.batch((([], []), [1], 1))
    batch.context_lengths[0] = 5
    with pytest.raises(ValueError, match="context_lengths"):
        next(recorder.book.passes(batch))


def test_the_entries_fit_their_budget(caplog):
    caplog.set_level("INFO")
    sizes = StateSizes.within(2**30, sequences=64, state_bytes=19 * 2**20, row_bytes=445_000)
    assert 2**30 - 19 * 2**20 < sizes.states * 19 * 2**20 + sizes.rows * 445_000 <= 2**30
    assert f"{sizes.sequences} sequences at a time" in caplog.text
    with pytest.raises(ConfigError, match="recurrent state needs 168 MiB"):
        StateSizes.within(2**27, sequences=1, state_bytes=19 * 2**20, row_bytes=445_000)
