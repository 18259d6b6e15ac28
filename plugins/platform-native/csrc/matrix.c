/* Conversion to and from block floating point. */
#include "bytes.h"
#include "codes.h"
#include "shorts.h"

INLINE float set_bytes(ByteGroup *group, const float *values, int count) {
    float turned[GROUP];
    turn(values, turned, count);
    const float least = activation_scale_8(turned, count), scale = MAX(SMALLEST_SCALE, least);
    const Floats factor = splat(1 / scale);
    Ints all = {0};
    for (int start = 0; start < count; start += CHUNK) {
        Ints parts = {0};
        UNROLL for (int index = 0; index < CHUNK; index += LANES) {
            const Ints integers = nearest(load(turned + start + index) * factor);
            store_bytes(group->bytes + start + index, integers);
            parts += integers;
        }
        all += parts;
#ifdef NARROW_QUAD_SUMS
        const Ints sums = nearest(strand_sums(to_floats(parts)));
        for (int strand = 0; strand < 2; strand++) /* It wraps, as the sums do. */
            group->chunk_starts[start / CHUNK][strand] = (int16_t)-(WEIGHT_ZERO * (uint32_t)sums[2 * strand]);
#endif
    }
    group->start = -WEIGHT_ZERO * (uint32_t)(int64_t)lane_sum(to_floats(all));
    return scale;
}

INLINE float set_shorts(ShortGroup *group, const float *values, int count) {
    int16_t integers[GROUP];
    int16_t *rounded = SPLIT ? integers : group->shorts;
    const float scale = round_group(values, count, activation_scale_16(values, count), rounded);
    for (int index = 0; SPLIT && index < count; index++)
        group->high[index] = integers[index] >> 8, group->low[index] = integers[index];
    return scale;
}

INLINE int get_short(const ShortGroup *group, int index) {
    return SPLIT ? group->high[index] * 256 + group->low[index] : group->shorts[index];
}

INLINE void set_group(const Rows *rows, size_t place, const float *values, int count) {
    if (rows->format == CODES)
        set_code_group(codes_of(rows) + place, values, count);
    else if (rows->format == BYTES)
        rows->scales[place] = set_bytes(bytes_of(rows) + place, values, count);
    else
        rows->scales[place] = set_shorts(shorts_of(rows) + place, values, count);
}

/* Full groups have a copy of their own, which keeps them in registers. */
void rows_set(const Rows *rows, int row, const float *values, int width) {
    size_t place = row;
    for (; width >= GROUP; width -= GROUP, values += GROUP, place += rows->count)
        set_group(rows, place, values, GROUP);
    if (width)
        set_group(rows, place, values, width);
}

/* From a group's values as they are stored. */
static void restore(const float *stored, float *values, int count, Format format) {
    if (format == BYTES)
        turn(stored, values, count);
    else
        memcpy(values, stored, count * sizeof(float));
}

void rows_get(const Rows *rows, int row, float *values, int width) {
    for (int start = 0; start < width; start += GROUP) {
        const size_t place = (size_t)(start / GROUP) * rows->count + row;
        float stored[GROUP];
        for (int index = 0; index < GROUP; index++)
            stored[index] = rows->scales[place] * (rows->format == BYTES ? bytes_of(rows)[place].bytes[index]
                                                                         : get_short(shorts_of(rows) + place, index));
        restore(stored, values + start, MIN(GROUP, width - start), rows->format);
    }
}

/* Where a weight is among the integers of its slab, of which a lane has `held`. */
INLINE unsigned find_weight(unsigned output, unsigned input, const unsigned held) {
    return (input % DEPTH / held * PANEL + output % PANEL) * held + input % held;
}

INLINE void set_weight(const Matrix *matrix, uint8_t *slab, int output, int input, int integer) {
    uint8_t *byte = slab + find_weight(output, input, 4);
    if (matrix->format == BYTES)
        *byte = integer + WEIGHT_ZERO;
    else if (SPLIT)
        byte[0] = integer >> 8, byte[DEPTH * PANEL] = integer;
    else
        ((int16_t *)slab)[find_weight(output, input, 2)] = integer;
}

INLINE int get_weight(const Matrix *matrix, const uint8_t *slab, int output, int input) {
    const uint8_t *byte = slab + find_weight(output, input, 4);
    if (matrix->format == BYTES)
        return (int8_t)(*byte - WEIGHT_ZERO);
    if (SPLIT)
        return (int8_t)byte[0] * 256 + byte[DEPTH * PANEL];
    return ((const int16_t *)slab)[find_weight(output, input, 2)];
}

static void pack_output(const Matrix matrix, int output, const float *weights) {
    for (int start = 0; start < matrix.inputs; start += GROUP, weights += GROUP) {
        const int count = MIN(GROUP, matrix.inputs - start);
        float *scale = find_scales(&matrix, output / PANEL, start) + output % PANEL, turned[GROUP];
        int16_t integers[GROUP];
        if (matrix.format == BYTES) {
            turn(weights, turned, count);
            *scale = round_group(turned, count, weight_scale_8(turned, count), integers);
        } else {
            *scale = round_group(weights, count, weight_scale_16(weights, count), integers);
        }
        for (int chunk = 0; chunk < count; chunk += CHUNK) {
            uint8_t *slab = find_slab(&matrix, output / PANEL, start + chunk);
            for (int input = chunk; input < chunk + CHUNK; input++)
                set_weight(&matrix, slab, output, input, integers[input]);
        }
    }
}

/* An output has one lane of every other vector, so reading it is bound by the latency of memory. */
INLINE void fetch_output(const Matrix *matrix, int output, int start) {
    for (int input = start; input < MIN(start + GROUP, matrix->inputs); input += DEPTH) {
        const uint8_t *slab = find_slab(matrix, output / PANEL, input);
        for (size_t at = output % PANEL * sizeof(Lane); at < slab_bytes(matrix); at += PANEL * sizeof(Lane))
            __builtin_prefetch(slab + at);
    }
}

void matrix_unpack(const Matrix *matrix, int output, float *weights) {
    if (matrix->format == CODES) {
        unpack_codes(matrix, output, weights);
        return;
    }
    for (int start = 0; start < matrix->inputs; start += GROUP) {
        const int count = MIN(GROUP, matrix->inputs - start);
        fetch_output(matrix, output, start + GROUP);
        const float scale = find_scales(matrix, output / PANEL, start)[output % PANEL];
        float stored[GROUP];
        for (int chunk = 0; chunk < count; chunk += CHUNK) {
            const uint8_t *slab = find_slab(matrix, output / PANEL, start + chunk);
            for (int input = chunk; input < chunk + CHUNK; input++)
                stored[input] = get_weight(matrix, slab, output, input) * scale;
        }
        restore(stored, weights + start, count, matrix->format);
    }
}

typedef struct {
    const Matrix *matrix;
    const float *weights;
    int first;
} Packing;

static void pack_panel(const void *job, int panel) {
    const Packing *packing = job;
    const Matrix *matrix = packing->matrix;
    for (int row = panel * PANEL; row < (panel + 1) * PANEL; row++)
        pack_output(*matrix, packing->first + row, packing->weights + (size_t)row * matrix->inputs);
}

void matrix_pack(Pool *pool, const Matrix *matrix, const float *weights, int first, int count) {
    pool_run(pool, pack_panel, &(Packing){matrix, weights, first}, count / PANEL);
}

int matrix_panel(void) { return PANEL; }

size_t matrix_bytes(const Matrix *matrix) {
    if (matrix->format == CODES)
        return code_bytes(matrix);
    const size_t scales = (size_t)matrix->outputs * ceil_div(matrix->inputs, GROUP);
    return STREAMS * stream_bytes(matrix) + scales * sizeof(float);
}
