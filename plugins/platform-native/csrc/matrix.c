/* Conversion to and from block floating point. */
#include "bytes.h"
#include "shorts.h"

static const float SMALLEST_SCALE = 0x1p-60f;

/* Returns the scale that it used. */
INLINE float round_group(const float *values, int count, float scale, int16_t *integers) {
    scale = MAX(SMALLEST_SCALE, scale);
    const Floats factor = splat(1 / scale);
    int index = 0;
    do store_shorts(integers + index, nearest(load(values + index) * factor));
    while ((index += LANES) < count);
    return scale;
}

INLINE float set_bytes(RowGroup *group, const float *values, int count) {
    float turned[GROUP];
    int16_t integers[GROUP];
    turn(values, turned, count);
    const float scale = round_group(turned, count, activation_scale_8(turned, count), integers);
    group->start = 0;
    for (int start = 0; start < count; start += CHUNK) {
        typedef int16_t Quad __attribute__((vector_size(8), aligned(2), may_alias));
        Quad sums = {0};
        for (int index = start; index < start + CHUNK; index++)
            group->bytes[index] = (int8_t)integers[index];
        UNROLL for (int index = 0; index < CHUNK; index += 4) sums += *(const Quad *)(integers + start + index);
        for (int strand = 0; strand < 2; strand++) {
            const int excess = WEIGHT_ZERO * (sums[2 * strand] + sums[2 * strand + 1]);
            group->chunk_starts[start / CHUNK][strand] = (int16_t)-excess; /* It wraps, as the sums do. */
            group->start -= excess;
        }
    }
    return scale;
}

INLINE float set_shorts(RowGroup *group, const float *values, int count) {
    int16_t integers[GROUP];
    int16_t *rounded = SPLIT ? integers : group->shorts;
    const float scale = round_group(values, count, activation_scale_16(values, count), rounded);
    for (int index = 0; SPLIT && index < count; index++)
        group->high[index] = integers[index] >> 8, group->low[index] = integers[index];
    return scale;
}

INLINE int get_short(const RowGroup *group, int index) {
    return SPLIT ? group->high[index] * 256 + group->low[index] : group->shorts[index];
}

void rows_set(const Rows *rows, int row, const float *values, int width) {
    for (int start = 0; start < width; start += GROUP, values += GROUP) {
        const int count = MIN(GROUP, width - start);
        const size_t place = (size_t)(start / GROUP) * rows->count + row;
        RowGroup *group = rows->groups + place;
        rows->scales[place] =
            rows->weight_bytes == 1 ? set_bytes(group, values, count) : set_shorts(group, values, count);
    }
}

/* From a group's values as they are stored. */
static void restore(const float *stored, float *values, int count, int weight_bytes) {
    if (weight_bytes == 1)
        turn(stored, values, count);
    else
        memcpy(values, stored, count * sizeof(float));
}

void rows_get(const Rows *rows, int row, float *values, int width) {
    for (int start = 0; start < width; start += GROUP) {
        const size_t place = (size_t)(start / GROUP) * rows->count + row;
        const RowGroup *group = rows->groups + place;
        float stored[GROUP];
        for (int index = 0; index < GROUP; index++)
            stored[index] =
                (rows->weight_bytes == 1 ? group->bytes[index] : get_short(group, index)) * rows->scales[place];
        restore(stored, values + start, MIN(GROUP, width - start), rows->weight_bytes);
    }
}

INLINE float *find_group(const Matrix *matrix, int output, int start) {
    const size_t offset = output / PANEL * panel_bytes(matrix) + start / GROUP * group_bytes(matrix, GROUP);
    return (float *)(matrix->panels + offset);
}

/* Where a weight is among the integers of its group, of which a lane has `held`. */
INLINE unsigned find_weight(unsigned output, unsigned input, const unsigned held) {
    return (input / held * PANEL + output % PANEL) * held + input % held;
}

INLINE void set_weight(const Matrix *matrix, float *group, int count, int output, int input, int integer) {
    uint8_t *byte = (uint8_t *)(group + PANEL) + find_weight(output, input, 4);
    if (matrix->weight_bytes == 1)
        *byte = integer + WEIGHT_ZERO;
    else if (SPLIT)
        byte[0] = integer >> 8, byte[stored_inputs(count) * PANEL] = integer;
    else
        ((int16_t *)(group + PANEL))[find_weight(output, input, 2)] = integer;
}

INLINE int get_weight(const Matrix *matrix, const float *group, int count, int output, int input) {
    const uint8_t *byte = (const uint8_t *)(group + PANEL) + find_weight(output, input, 4);
    if (matrix->weight_bytes == 1)
        return (int8_t)(*byte - WEIGHT_ZERO);
    if (SPLIT)
        return (int8_t)byte[0] * 256 + byte[stored_inputs(count) * PANEL];
    return ((const int16_t *)(group + PANEL))[find_weight(output, input, 2)];
}

static void pack_output(const Matrix matrix, int output, const float *weights) {
    for (int start = 0; start < matrix.inputs; start += GROUP, weights += GROUP) {
        const int count = MIN(GROUP, matrix.inputs - start);
        float *group = find_group(&matrix, output, start), turned[GROUP];
        int16_t integers[GROUP];
        if (matrix.weight_bytes == 1) {
            turn(weights, turned, count);
            group[output % PANEL] = round_group(turned, count, weight_scale_8(turned, count), integers);
        } else {
            group[output % PANEL] = round_group(weights, count, weight_scale_16(weights, count), integers);
        }
        for (int input = 0; input < count; input++)
            set_weight(&matrix, group, count, output, input, integers[input]);
    }
}

void matrix_unpack(const Matrix *matrix, int output, float *weights) {
    for (int start = 0; start < matrix->inputs; start += GROUP) {
        const int count = MIN(GROUP, matrix->inputs - start);
        const float *group = find_group(matrix, output, start);
        float stored[GROUP];
        for (int input = 0; input < count; input++)
            stored[input] = get_weight(matrix, group, count, output, input) * group[output % PANEL];
        restore(stored, weights + start, count, matrix->weight_bytes);
    }
}

typedef struct {
    const Matrix *matrix;
    const float *weights;
} Packing;

static void pack_panel(const void *job, int panel) {
    const Packing *packing = job;
    for (int output = panel * PANEL; output < (panel + 1) * PANEL; output++)
        pack_output(*packing->matrix, output, packing->weights + (size_t)output * packing->matrix->inputs);
}

void matrix_pack(Pool *pool, const Matrix *matrix, const float *weights) {
    pool_run(pool, pack_panel, &(Packing){matrix, weights}, matrix->outputs / PANEL);
}

int matrix_panel(void) { return PANEL; }
size_t matrix_bytes(const Matrix *matrix) { return matrix->outputs / PANEL * panel_bytes(matrix); }
