"""The host and the tensor samplers against transformers' logits processors."""

import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from socore.platform import Draw, TensorSampler, pick

WIDTH = 300


def on_host(logits, draws):
    allowed = [np.flatnonzero(row > -np.inf) for row in np.nan_to_num(logits, neginf=-np.inf)]
    return [pick(row[ids], draw, ids) for row, ids, draw in zip(logits, allowed, draws, strict=True)]


def on_tensors(logits, draws):
    return TensorSampler(torch.from_numpy)(torch.from_numpy(logits), draws)


def on_static_tensors(logits, draws):
    padded = np.concatenate([logits, np.zeros((2, logits.shape[1]), np.float32)])
    return TensorSampler(torch.from_numpy, static=True)(torch.from_numpy(padded), draws)


samplers = pytest.mark.parametrize("sample", [on_host, on_tensors, on_static_tensors])


def expected(logits, draw):
    scores, seen = torch.tensor(logits[None], dtype=torch.float64), torch.tensor([list(draw.repeated)])
    scores = transformers.RepetitionPenaltyLogitsProcessor(draw.repetition_penalty)(seen, scores)
    for token, bias in draw.bias.items():
        scores[0, token] += bias
    logprobs = scores[0].log_softmax(0)
    if not draw.temperature:
        return int(scores.argmax()), logprobs
    scores = transformers.MinPLogitsWarper(draw.min_p)(seen, scores / draw.temperature)
    scores = transformers.TopKLogitsWarper(draw.top_k or WIDTH)(seen, scores)
    scores = transformers.TopPLogitsWarper(draw.top_p)(seen, scores)
    return int((scores[0].softmax(0).cumsum(0) > draw.uniform).int().argmax()), logprobs


def random_draw(random):
    def one_of(*values):
        return values[random.integers(len(values))]

    return Draw(
        temperature=one_of(0, 0.3, 1, 2),
        uniform=random.random(),
        top_k=one_of(0, 0, 1, 7, 1000),
        top_p=one_of(1.0, 1.0, 0.3, 0.95),
        min_p=one_of(0.0, 0.0, 0.1, 1.0),
        repetition_penalty=one_of(1.0, 0.7, 1.6),
        repeated=random.integers(WIDTH, size=60).tolist(),
        bias=one_of({}, {int(token): random.normal(0, 4) for token in random.integers(WIDTH, size=20)}),
        logprobs=one_of(None, 0, 5),
    )


@samplers
def test_mixed_draws(sample):
    random = np.random.default_rng(0)
    for rows in [1, 2, 8] * 30:
        logits = random.normal(0, 3, (rows, WIDTH)).astype(np.float32)
        logits[:, 1:][random.random((rows, WIDTH - 1)) > random.choice([0.01, 0.5, 1], (rows, 1))] = -np.inf
        draws = [random_draw(random) for _ in range(rows)]
        for row, draw, found in zip(logits, draws, sample(logits.copy(), draws), strict=True):
            token, logprobs = expected(row, draw)
            assert found.token == token, draw
            if draw.logprobs is None:
                assert (found.logprob, found.top) == (None, ())
                continue
            values, ids = logprobs.topk(min(draw.logprobs, int(logprobs.isfinite().sum())))
            assert found.logprob == pytest.approx(float(logprobs[token]), abs=1e-4)
            assert [id_ for id_, _ in found.top] == ids.tolist()
            assert [value for _, value in found.top] == pytest.approx(values.tolist(), abs=1e-4)


@samplers
@pytest.mark.parametrize(
    ("draw", "token"),
    [
        (Draw(), 2),
        (Draw(temperature=1), 1),
        (Draw(temperature=1, uniform=1 - 2**-53), 3),
        (Draw(temperature=1e-300), 2),
        (Draw(temperature=1, top_k=1, uniform=0.9), 3),  # tokens that tie are kept together
        (Draw(temperature=1, top_p=1e-9, uniform=0.9), 3),
        (Draw(temperature=1, repetition_penalty=1e-300, repeated=[1], uniform=0.9), 1),
        (Draw(bias={0: 100, 4: 100, 99: 100}), 2),
    ],
)
def test_extreme_draws(sample, draw, token):
    logits = np.array([[-np.inf, 1, 2, 2, -np.inf]], np.float32)
    assert sample(logits, [draw])[0].token == token


@samplers
class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((function.__name__, *(arg.shape for arg in args if torch.is_tensor(arg))))
        return function(*args, **kwargs or {})


def operators(draws, *, static):
    with Operators() as recorded:
        TensorSampler(torch.from_numpy, static=static).launch(torch.zeros(4, WIDTH), draws)
    return tuple(recorded.calls)


def test_static_draws_run_one_of_two_programs():
    random = np.random.default_rng(0)
    batches = [[Draw()], *([random_draw(random) for _ in range(random.integers(1, 5))] for _ in range(30))]
    assert len({operators(draws, static=True) for draws in batches}) == 2


def test_draws_sort_only_when_they_must():
    def names(draw):
        return {name.partition(".")[0] for name, *_ in operators([draw], static=False)}

    assert not names(Draw(top_p=0.5, bias={1: 1})) & {"topk", "exp", "_log_softmax"}
    assert not names(Draw(temperature=1, min_p=0.1)) & {"topk", "_log_softmax"}
    assert "topk" in names(Draw(temperature=1, top_p=0.5))
