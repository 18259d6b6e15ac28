import numpy as np
import pytest
import torch

from socore.platform import AttentionLayer
from socore.testing import Chunk, make_batch
from socore_cpu.attention import PagedCache, StepAttention
from tests.attention import reference_attention

LAYERS = [
    AttentionLayer(heads=6, kv_heads=2, head_size=8, scale=0.4),
    AttentionLayer(heads=2, kv_heads=2, head_size=12, scale=3.0, window=13),
    AttentionLayer(heads=4, kv_heads=1, head_size=8, scale=0.4, window=50, soft_cap=1.5),
]


@pytest.mark.parametrize("seed", range(6))
def test_random_ragged_steps_match_plain_attention(seed):
    random, block_size = np.random.default_rng(seed), [16, 5, 1][seed % 3]
    torch.manual_seed(seed)
    lengths = random.integers(1, 400, 6)
    tables = random.permutation(6 * 400).reshape(6, -1).tolist()
    cache = PagedCache(LAYERS, 6 * 400, block_size)
    for tensor in cache.tensors:
        tensor.fill_(torch.nan)  # a slot that is read before it is written spoils the result
    inputs = [
        [torch.randn(n, one.heads + 2 * one.kv_heads, one.head_size) for n in lengths] for one in LAYERS
    ]
    expected = [
        [reference_attention(qkv, one) for qkv in each] for one, each in zip(LAYERS, inputs, strict=True)
    ]

    done = np.zeros(6, int)
    while (done < lengths).any():
        ends = np.minimum(done + random.choice([1, 2, 3, 4, 9, 70, 150], 6), lengths)
        spans = [(index, done[index], ends[index]) for index in np.flatnonzero(done < lengths)]
        batch = make_batch(
            [Chunk([0] * end, tables[index], start) for index, start, end in spans], block_size
        )
        attend = StepAttention(cache, batch)
        for layer in range(len(LAYERS)):
            qkv, wanted = (torch.cat([of[layer][i][a:b] for i, a, b in spans]) for of in (inputs, expected))
            torch.testing.assert_close(attend(layer, qkv), wanted, atol=1e-4, rtol=0)
        done = ends


def profile(chunks):
    layer = AttentionLayer(heads=2, kv_heads=2, head_size=64, scale=1.0)
    cache = PagedCache([layer], 256, 16)
    cache.tensors[0].zero_()
    batch = make_batch(chunks, 16)
    attend, qkv = StepAttention(cache, batch), torch.zeros(len(batch.tokens), 6, 64)
    with torch.autograd.profiler.profile(profile_memory=True) as profiler:
        attend(0, qkv)
    return profiler.function_events


def test_operator_calls_do_not_grow_with_the_number_of_sequences():
    def calls(count):
        chunks = [Chunk([0] * 12, [block], start=11 if block % 2 else 6) for block in range(count)]
        return sum(event.cpu_parent is None and event.name.startswith("aten::") for event in profile(chunks))

    assert calls(40) == calls(4)


def test_decoding_copies_no_history():
    history_bytes = 4096 * 4 * 64 * 4
    events = profile([Chunk([0] * 4096, range(256), start=4095)])
    assert 0 < max(event.cpu_memory_usage for event in events) < history_bytes / 20
