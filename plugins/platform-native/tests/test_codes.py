"""Products with a GGUF file's own integers, against the `gguf` package's reading of the same bytes."""

import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from socore.platform import Draw
from socore_native.blocks import CODINGS
from socore_native.library import CODES, SHORTS, Head
from socore_native.memory import Arena
from socore_native.packing import Packer, joined
from socore_native.sampler import Sampler
from socore_native.toolkit.quantized import Quantized, StoredRows

# Where each type keeps its float16 numbers.
FLOATS = {"Q2_K": [80, 82], "Q3_K": [108], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}


def random_rows(kind, count, inputs, fill=None):
    """Any bytes are valid codes. The scales have either sign, and some are subnormal."""
    random = np.random.default_rng(count)
    weights, size = GGML_QUANT_SIZES[GGMLQuantizationType[kind]]
    blocks = random.integers(256, size=(count * inputs // weights, size), dtype=np.uint8)
    if fill is not None:
        blocks[:] = fill
    for at in FLOATS.get(kind, [0]):
        blocks[:, at : at + 2] = random.normal(0, 1e-4, (len(blocks), 1)).astype(np.float16).view(np.uint8)
    return StoredRows(kind, blocks.reshape(count, -1))


class Product:
    def __init__(self, kernels, weights):
        self.kernels, self.arena, self.pool = kernels, Arena(), kernels.pool_new(1)
        self.parts = Packer(kernels, self.pool, self.arena, SHORTS).matrix(weights, SHORTS)
        self.head = Head(exact=joined(self.parts, self.arena), vocab_size=len(weights))

    def __call__(self, rows):
        """A draw leaves its row of logits in the sampler's scratch."""
        sampler = Sampler(self.kernels, self.pool, self.arena, self.head)
        result = np.empty((len(rows), self.head.exact.outputs), np.float32)
        for start in range(0, len(rows), 96):
            some = np.array(rows[start : start + 96], np.float32)
            sampler._scratch.logits = result[start:].ctypes.data
            sampler.sample(some, None, [Draw(token=0)] * len(some))
        return result[:, : self.head.vocab_size]


@pytest.mark.parametrize("kind", CODINGS)
def test_the_weights_are_the_files_own(kernels, kind):
    inputs = 512 if CODINGS[kind].nested else 160
    weights = Quantized((random_rows(kind, 70, inputs),), inputs)
    found, expected = Product(kernels, weights)(np.eye(inputs)).T, weights.floats()
    np.testing.assert_allclose(found, expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("kind", CODINGS)
@pytest.mark.parametrize("fill", [0, 127, 128, 255])
def test_sums_do_not_overflow_when_codes_and_activations_are_extreme(kernels, kind, fill):
    weights = Quantized((random_rows(kind, 32, 256, fill),), 256)
    rows = np.array([[1, 1], [-1, -1], [1, 0], [0, -1]])[:, np.arange(256) % 2]
    expected = rows @ weights.floats().T
    np.testing.assert_allclose(Product(kernels, weights)(rows), expected, atol=0.01 * abs(expected).max())


def test_a_matrix_of_mixed_types_keeps_each_and_a_row_depends_on_no_other(kernels):
    parts = [("Q4_K", 32), ("Q4_K", 64), ("Q6_K", 32), ("Q8_0", 5)]
    weights = Quantized(tuple(random_rows(kind, count, 256) for kind, count in parts), 256)
    product, rows = Product(kernels, weights), np.random.default_rng(0).normal(size=(23, 256))
    found, expected = product(rows), rows @ weights.floats().T
    assert [part.coding.bits for part in product.parts] == [4, 6, 8]
    assert (abs(found - expected).mean(0) < 0.015 * expected.std(0)).all()
    for count in range(1, 8):
        np.testing.assert_array_equal(product(rows[:count]), found[:count])


def test_types_that_change_within_a_panel_take_16_bits(kernels):
    weights = Quantized((random_rows("Q4_K", 5, 256), random_rows("Q6_K", 40, 256)), 256)
    product, expected = Product(kernels, weights), weights.floats()
    assert product.head.exact.format == SHORTS
    np.testing.assert_allclose(product(np.eye(256)).T, expected, atol=1e-3 * abs(expected).max())


def test_four_bit_weights_take_under_five_bits(kernels):
    (matrix,) = Product(kernels, Quantized((random_rows("Q4_K", 1024, 1024),), 1024)).parts
    assert matrix.format == CODES
    assert kernels.matrix_bytes(matrix) * 8 / 1024**2 < 4.85


def test_a_nan_among_the_activations_is_not_hidden(kernels):
    rows = np.ones((2, 256))
    rows[1, 37] = np.nan
    found = Product(kernels, Quantized((random_rows("Q4_0", 32, 256),), 256))(rows)
    assert np.isnan(found).all(1).tolist() == [False, True]
