"""Each Triton kernel against torch under the interpreter, and compiled for real GPUs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from socore.platform import AttentionLayer
from socore.testing import Chunk, make_batch
from socore_cuda.launches import apply_bitmask, paged_attention, tile_tokens
from socore_cuda.layout import Layout
from tests.attention import reference_attention


@pytest.mark.parametrize("width", [1, 31, 64, 203, 4097])
def test_the_bitmask_is_applied_in_place(width):
    bits = np.random.default_rng(width).random((4, -(-width // 32) * 32)) < 0.5
    bits[1], bits[2] = True, False  # a row with no constraint, and one that allows its last token alone
    bits[2, width - 1] = True
    masks = torch.from_numpy(np.packbits(bits, axis=1, bitorder="little").view(np.int32))
    wider = torch.randn(4, width + 40)
    expected = wider.clone()
    expected[:, :width][~torch.from_numpy(bits[:, :width])] = -torch.inf
    apply_bitmask(wider[:, :width], masks)
    assert torch.equal(wider, expected)


def test_a_mask_that_is_narrower_than_the_logits_is_refused():
    with pytest.raises(ValueError, match=r"\(2, 3\), not \(2, 2\)"):
        apply_bitmask(torch.zeros(2, 65), torch.zeros(2, 2, dtype=torch.int32))


@pytest.mark.parametrize("processors", [1, 12], ids=["whole", "split"])
@pytest.mark.parametrize(
    ("layer", "block_size"),
    [
        (AttentionLayer(heads=3, kv_heads=1, head_size=64, scale=0.125), 16),
        (AttentionLayer(heads=2, kv_heads=2, head_size=24, scale=0.3, window=70, soft_cap=2.0), 5),
    ],
)
def test_ragged_paged_attention(layer, block_size, processors):
    torch.manual_seed(0)
    spans = [(149, 150), (0, 1), (60, 85)]
    tables = torch.randperm(90).view(3, 30).tolist()
    whole = [torch.randn(end, layer.heads + 2 * layer.kv_heads, layer.head_size).half() for _, end in spans]
    cache = torch.full((90 * block_size, 2 * layer.kv_heads, layer.head_size), torch.nan).half()
    chunks = [Chunk([0] * end, table, start) for (start, end), table in zip(spans, tables, strict=True)]
    for chunk, qkv in zip(chunks, whole, strict=True):
        slots = make_batch([Chunk(chunk.tokens, chunk.blocks)], block_size).slots[: chunk.start]
        cache[slots] = qkv[: chunk.start, layer.heads :]

    batch = make_batch(chunks, block_size)
    layout = Layout.exact(batch, tile_tokens(layer))
    step = torch.cat([qkv[start:] for qkv, (start, _) in zip(whole, spans, strict=True)])
    inputs = layout.unpack(torch.from_numpy(layout.pack(batch)))
    found = paged_attention(step, cache, inputs, layer, block_size=block_size, processors=processors)

    expected = [reference_attention(qkv, layer)[start:] for qkv, (start, _) in zip(whole, spans, strict=True)]
    torch.testing.assert_close(found.float(), torch.cat(expected), atol=3e-3, rtol=0)
    assert torch.equal(cache[batch.slots], step[:, layer.heads :])


def test_every_kernel_compiles_for_sm_80_and_sm_90():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_kernels.py")
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    built = {(one["kernel"], one["arch"]) for one in report["built"] if one["cubin"]}
    assert built == {(kernel, arch) for kernel in report["kernels"] for arch in (80, 90)}
    for arch in (80, 90):
        attends = [one for one in report["built"] if (one["kernel"], one["arch"]) == ("attend", arch)]
        assert {one["head_size"] for one in attends} == {64, 96, 128, 256, 512}
    # sm_86 and sm_89 run sm_80's code with 99 KiB of shared memory.
    assert all(one["shared"] <= {80: 99, 90: 227}[one["arch"]] * 1024 for one in report["built"])
