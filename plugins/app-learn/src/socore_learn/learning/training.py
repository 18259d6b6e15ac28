"""The training loop of both the tagger and the adapter: by the clock, and from a checkpoint after a kill."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, Protocol

import torch
from peft.helpers import disable_input_dtype_casting
from safetensors.torch import load_file, save

from socore.app import replacing
from socore_learn.learning.examples import Example
from socore_learn.learning.swapping import Swapper

_CHECKPOINT_SECONDS = 20
_TOKENS_PER_PASS = 2048
_WARM_UP, _WARM_UP_STEPS = 0.08, 24
_PROGRESS = "progress"


class Sample(NamedTuple):
    tokens: list[int]
    positions: list[int]
    """The only places in `tokens` for which the head is computed."""
    targets: list[int]


class Learner(Protocol):
    """A frozen model with trainable parts."""

    model: Any
    """peft's."""
    weights: dict[str, torch.nn.Parameter]
    learning_rate: float

    def samples(self, example: Example) -> Iterator[Sample]: ...

    def logits(self, tokens: torch.Tensor, mask: torch.Tensor, picked: torch.Tensor) -> torch.Tensor:
        """`tokens` and `mask` are [batch, length]. `picked` indexes their flattened positions."""


class Plan(NamedTuple):
    epochs: float
    seconds: float
    """If the epochs would take longer, the learning rate's schedule is run through in this time."""
    rows_per_step: int


def device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fast_dtype() -> torch.dtype:
    """bfloat16 where there is arithmetic for it. Emulated, it is several times as slow as float32."""
    if device().type == "cuda":
        is_fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_fast = device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_fast else torch.float32


def train(
    learner: Learner, examples: Sequence[Example], plan: Plan, checkpoint: Path, show: Callable[[float], None]
) -> float:
    """Train from the learner's present weights, or from `checkpoint`. Return the share of the epochs done."""
    parameters = list(learner.weights.values())
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.0, fused=True)
    steps = plan.epochs * -(-len(examples) // plan.rows_per_step)
    begun, done = restore(learner, checkpoint) if checkpoint.exists() else (0.0, 0.0)
    warm_up = min(max(_WARM_UP, _WARM_UP_STEPS / steps), 0.3)
    progress, start = begun, time.monotonic()
    saved, batches = start, _batches(learner, examples, plan.rows_per_step, Random(int(done * steps)))
    while progress < 1:
        rate = min((progress - begun + 1 / steps) / warm_up, (1 - progress) / (1 - warm_up), 1)
        optimizer.param_groups[0]["lr"] = learner.learning_rate * rate
        if batch := next(batches):
            _backward(learner, batch)
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        done, now = done + 1 / steps, time.monotonic()
        progress = max(done, begun + (1 - begun) * (now - start) / max(plan.seconds, 1e-3))
        show(min(progress, 1))
        if progress >= 1 or now - saved > _CHECKPOINT_SECONDS:
            state = {name: each.detach().cpu() for name, each in learner.weights.items()}
            with replacing(checkpoint) as file:
                file.write(save(state | {_PROGRESS: torch.tensor([min(progress, 1), done])}))
            saved = now
    return min(done, 1)


def seconds_per_row(learner: Learner, examples: Sequence[Example], rows_per_step: int) -> float:
    """Time a forward and a backward pass over rows of the median length, once the kernels are warm."""
    rows = sorted(examples, key=lambda row: len(row.text))[len(examples) // 2 :][:rows_per_step]
    if not (batch := [sample for row in rows for sample in learner.samples(row)]):
        return math.inf
    for _ in range(2):
        start = time.monotonic()
        _backward(learner, batch)
    learner.model.zero_grad()
    return (time.monotonic() - start) / len(rows)


def restore(learner: Learner, checkpoint: Path) -> tuple[float, float]:
    """Load the weights. Return how much of the schedule, and of the epochs, they have had."""
    state = load_file(checkpoint)
    for name, parameter in learner.weights.items():
        parameter.data.copy_(state[name])
    progress, done = state[_PROGRESS].tolist()
    return progress, done


def _batches(
    learner: Learner, examples: Sequence[Example], size: int, random: Random
) -> Iterator[list[Sample]]:
    swapper = Swapper(examples, random)
    for epoch in count():
        rows = [swapper.swapped(each) if epoch else each for each in examples]
        # Rows of about one length share a batch, so that little of it is padding.
        rows.sort(key=lambda row: len(row.text) * random.uniform(0.9, 1.1))
        groups = [rows[at : at + size] for at in range(0, len(rows), size)]
        for group in random.sample(groups, len(groups)):
            yield [sample for row in group for sample in learner.samples(row)]


def _backward(learner: Learner, batch: list[Sample]) -> None:
    """Add the gradient of the mean loss, in passes that bound the memory."""
    size = max(_TOKENS_PER_PASS // max(len(sample.tokens) for sample in batch), 1)
    targets = sum(len(sample.targets) for sample in batch)
    for at in range(0, len(batch), size):
        torch.autograd.backward(_loss(learner, batch[at : at + size]) / targets)


def _loss(learner: Learner, batch: list[Sample]) -> torch.Tensor:
    width = max(len(sample.tokens) for sample in batch)
    tokens = torch.tensor([sample.tokens + [0] * (width - len(sample.tokens)) for sample in batch])
    mask = torch.arange(width) < torch.tensor([[len(sample.tokens)] for sample in batch])
    picked = torch.tensor([row * width + at for row, sample in enumerate(batch) for at in sample.positions])
    targets = torch.tensor([target for sample in batch for target in sample.targets])
    autocast = torch.autocast(device().type, torch.bfloat16, enabled=fast_dtype() == torch.bfloat16)
    with autocast, disable_input_dtype_casting(learner.model):
        logits = learner.logits(tokens.to(device()), mask.to(device()), picked.to(device()))
    return torch.nn.functional.cross_entropy(logits.float(), targets.to(device()), reduction="sum")
