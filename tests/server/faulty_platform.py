"""A platform with no weights. It says one token for ever, and dies when it reads another."""

import time

import numpy as np

from socore.platform import Description, Limits, Runner, allowed_ids, hookimpl, pick

WORD = 81
FATAL = 4242


class Parrot(Runner):
    def __init__(self, width, args, masks):
        self.masks = masks
        self.limits = Limits(
            blocks=50_000,
            block_size=16,
            context=200_000,
            sequences=args.max_num_seqs,
            tokens=256,
            logit_rows=256,
        )
        self._logits = np.zeros(width, np.float32)
        self._logits[WORD] = 20

    def forward(self, batch):
        if FATAL in batch.tokens:
            raise RuntimeError("The device is on fire.")
        time.sleep(0.002)

    def sample(self, handle, masks, draws):
        picks = []
        for row, draw in enumerate(draws):
            ids = None if masks is None else allowed_ids(masks[row], len(self._logits))
            picks.append(pick(self._logits.copy() if ids is None else self._logits[ids], draw, ids))
        return picks


@hookimpl
def describe():
    return Description(priority=1000)


@hookimpl
def options_schema():
    switch = {"type": "boolean", "default": True}
    return {"type": "object", "properties": {"masks": switch, "willing": switch}}


@hookimpl
def make_runner(checkpoint, args, options):
    return Parrot(checkpoint.config["vocab_size"], args, options["masks"]) if options["willing"] else None


@hookimpl
def supports_structured_output(runner):
    return runner.masks
