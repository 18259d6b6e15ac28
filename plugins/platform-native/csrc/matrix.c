/* Conversion to and from block floating point. */
#include "matrix.h"

/* Short of 2^15 and 2^16 by more than rounding can add to a group's length. */
static const float WEIGHT_LENGTH = 32700, ACTIVATION_LENGTH = 65400;
static const float SMALLEST_SCALE = 0x1p-60f;

typedef struct {
    float length, peak;
} Extent;

INLINE Extent measure(const float *values, int count) {
    Floats squares = splat(0), peaks = splat(0);
    for (int index = 0; index < count; index += LANES) {
        const Floats value = load(values + index);
        squares = fused(value, value, squares);
        peaks = larger(peaks, larger(value, -value));
    }
    return (Extent){sqrtf(lane_sum(squares)), lane_max(peaks)};
}

INLINE void round_group(const float *values, int count, float scale, int16_t *integers) {
    const Floats factor = splat(1 / scale);
    for (int index = 0; index < count; index += LANES)
        store_shorts(integers + index, nearest(load(values + index) * factor));
}

void rows_set(const Rows *rows, int row, const float *values, int width) {
    for (int start = 0; start < width; start += GROUP) {
        const int count = MIN(GROUP, width - start);
        const size_t place = (size_t)(start / GROUP) * rows->count + row;
        const Extent extent = measure(values + start, count);
        const float least = MAX(SMALLEST_SCALE, extent.peak / INT16_MAX);
        rows->scales[place] = MAX(least, extent.length / ACTIVATION_LENGTH);
        round_group(values + start, count, rows->scales[place], rows->integers + place * GROUP);
    }
}

static float weight_scale(Extent extent, int weight_bytes) {
    if (weight_bytes == 1)
        return MAX(SMALLEST_SCALE, extent.peak / INT8_MAX);
    /* A power of two leaves all but the smallest bfloat16 weights exact. */
    int exponent;
    frexpf(MAX(SMALLEST_SCALE, extent.length / WEIGHT_LENGTH), &exponent);
    return ldexpf(1, exponent);
}

INLINE uint8_t *find_group(const Matrix *matrix, int output, int start) {
    return matrix->panels + output / PANEL * panel_bytes(matrix) + start / GROUP * group_bytes(matrix, GROUP);
}

/* Where a weight is among the integers of its group. */
INLINE unsigned find_weight(unsigned output, unsigned input) {
    return (input / 2 * PANEL + output % PANEL) * 2 + input % 2;
}

static void pack_output(const Matrix *matrix, int output, const float *weights) {
    for (int start = 0; start < matrix->inputs; start += GROUP) {
        const int count = MIN(GROUP, matrix->inputs - start);
        const float scale = weight_scale(measure(weights + start, count), matrix->weight_bytes);
        int16_t integers[GROUP];
        round_group(weights + start, count, scale, integers);

        float *scales = (float *)find_group(matrix, output, start);
        scales[output % PANEL] = scale;
        for (int input = 0; input < count; input++) {
            if (matrix->weight_bytes == 1)
                ((int8_t *)(scales + PANEL))[find_weight(output, input)] = (int8_t)integers[input];
            else
                ((int16_t *)(scales + PANEL))[find_weight(output, input)] = integers[input];
        }
    }
}

void matrix_unpack(const Matrix *matrix, int output, float *weights) {
    for (int start = 0; start < matrix->inputs; start += GROUP) {
        const float *scales = (const float *)find_group(matrix, output, start);
        for (int input = 0; input < MIN(GROUP, matrix->inputs - start); input++) {
            const unsigned place = find_weight(output, input);
            const int integer = matrix->weight_bytes == 1 ? ((const int8_t *)(scales + PANEL))[place]
                                                          : ((const int16_t *)(scales + PANEL))[place];
            weights[start + input] = integer * scales[output % PANEL];
        }
    }
}

typedef struct {
    const Matrix *matrix;
    const float *weights;
} Packing;

static void pack_panel(const void *job, int panel) {
    const Packing *packing = job;
    for (int output = panel * PANEL; output < (panel + 1) * PANEL; output++)
        pack_output(packing->matrix, output, packing->weights + (size_t)output * packing->matrix->inputs);
}

void matrix_pack(Pool *pool, const Matrix *matrix, const float *weights) {
    pool_run(pool, pack_panel, &(Packing){matrix, weights}, matrix->outputs / PANEL);
}

int matrix_panel(void) { return PANEL; }
size_t matrix_bytes(const Matrix *matrix) { return matrix->outputs / PANEL * panel_bytes(matrix); }
