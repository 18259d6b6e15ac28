/* The CODES format: a GGUF file's own integers and scales, in the order that the product reads them.
 *
 * A slab is CHUNK inputs of a panel. It has, for each side of the panel, a plane of the codes' low bits and one of
 * any high bits. Then comes a vector for each block, with 16 bits of scale for each side in a lane. The slabs are
 * dealt out to STREAMS arrays. After those come a lane of two float16 for each panel, group and output: what the
 * nested scales and minima are multiples of.
 *
 * The weights cannot be turned as in bytes.h, so the activations have a scale for each chunk.
 */
#pragma once

#include "matrix.h"

enum { HALF = CHUNK / 2, QUADS = CHUNK / 4 };

typedef struct {
    _Alignas(16) int8_t bytes[GROUP];
    float scales[GROUP / CHUNK];
    /* For each block, as a half of a chunk and as a whole one: the sum of the bytes, and of the values. */
    int16_t sums[2][GROUP / HALF];
    float totals[GROUP / HALF + GROUP / CHUNK];
} CodeGroup;

_Static_assert(sizeof(CodeGroup) <= sizeof(ShortGroup), "Rows are given room for ShortGroup");

/* Where the blocks of a size begin in `totals`. */
INLINE int first_total(int block) { return block == HALF ? 0 : GROUP / HALF; }

INLINE CodeGroup *codes_of(const Rows *rows) { return rows->groups; }

/* Bits in the low plane. A plane has as many vectors as bits. */
INLINE int low_bits(int bits) { return bits < 4 ? 2 : bits < 8 ? 4 : 8; }

INLINE int own_panels(const Matrix *matrix) {
    return (matrix->outputs - (matrix->rest ? matrix->rest->outputs : 0)) / PANEL;
}

/* Go on to the matrix that holds a panel, and number the panel within it. */
INLINE const Matrix *find_owner(const Matrix *matrix, int *panel) {
    for (; *panel >= own_panels(matrix); matrix = matrix->rest)
        *panel -= own_panels(matrix);
    return matrix;
}

INLINE size_t slab_vectors(const Coding *coding) { return 2 * coding->bits + CHUNK / coding->block; }

INLINE size_t stream_vectors(const Matrix *matrix) {
    const size_t slabs = (size_t)own_panels(matrix) * (matrix->inputs / CHUNK);
    return ((slabs / STREAMS + 1) | 1) * slab_vectors(&matrix->coding);
}

INLINE Ints *find_codes(const Matrix *matrix, size_t panel, unsigned input) {
    const size_t slab = panel * (matrix->inputs / CHUNK) + input / CHUNK;
    const size_t place = slab / STREAMS * slab_vectors(&matrix->coding);
    return (Ints *)matrix->memory + slab % STREAMS * stream_vectors(matrix) + place;
}

INLINE Ints *find_factors(const Matrix *matrix, size_t panel, unsigned input) {
    const size_t group = panel * ceil_div(matrix->inputs, GROUP) + input / GROUP;
    return (Ints *)matrix->memory + STREAMS * stream_vectors(matrix) + 2 * group;
}

/* One group of one panel, ready to multiply. A weight is (code - zero) * scale + offset. */
typedef struct {
    Ints codes[GROUP / 4][2];
    Floats scales[GROUP / HALF][2], offsets[GROUP / HALF][2];
} Expanded;

/* Codes that fill a byte are signed, and so are expanded with BYTE_ZERO added. */
INLINE bool fills_byte(const Coding *coding) { return coding->bits == 8 || coding->mapped; }
INLINE int expanded_zero(const Coding *coding) { return fills_byte(coding) ? BYTE_ZERO : coding->zero; }

/* Expand the group that begins at `start`, and fetch those that follow it. */
void expand_codes(const Matrix *matrix, int panel, int start, Expanded *expanded);

size_t code_bytes(const Matrix *matrix);
void unpack_codes(const Matrix *matrix, int output, float *weights);
void set_code_group(CodeGroup *group, const float *values, int count);

/* Store codes[count][inputs], scales[count][blocks] and factors[count][groups] as the outputs from `first` on,
 * in whole panels. The memory starts as zeros. */
EXPORT void matrix_pack_codes(Pool *pool, const Matrix *matrix, const uint8_t *codes, const uint16_t *scales,
                              const int32_t *factors, int first, int count);
