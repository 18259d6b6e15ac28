/* Conversion to and from the CODES format. */
#include "codes.h"
#include "shorts.h"

enum { EACH_BYTE = 0x01010101 };

typedef uint32_t Bits __attribute__((vector_size(LANES * 4)));

/* A plane holds `bits` of each code. A lane has a quad of codes in its four bytes, and later quads above them. */
INLINE Ints get_bits(const Ints *plane, const int bits, const int quad) {
    return (Ints)((Bits)plane[quad * bits / 8] >> quad * bits % 8 & ((1u << bits) - 1) * EACH_BYTE);
}

INLINE void set_bits(Ints *plane, int lane, int bits, int quad, uint32_t codes) {
    plane[quad * bits / 8][lane] |= (codes & ((1u << bits) - 1) * EACH_BYTE) << quad * bits % 8;
}

/* From the low 16 bits of each lane. It goes through integers, because subnormal floats are slow. */
INLINE Floats from_float16(Ints half) {
    const Ints exponent = half >> 10 & 31, normal = exponent != 0;
    const Ints power = (exponent + (~normal & 1) + (127 - 25)) << 23 | (Ints)((Bits)half >> 15 << 31);
    return to_floats((half & 1023) | (normal & 1024)) * (Floats)power;
}

INLINE void expand_chunk(const Ints *slab, Ints codes[][2], const int bits) {
    const int low = low_bits(bits);
    UNROLL for (int side = 0; side < 2; side++) UNROLL for (int quad = 0; quad < QUADS; quad++) {
        Ints code = get_bits(slab + side * bits, low, quad);
        if (bits > low)
            code |= get_bits(slab + side * bits + low, bits - low, quad) << low;
        codes[quad][side] = bits == 8 ? code ^ (int32_t)(BYTE_ZERO * (uint32_t)EACH_BYTE) : code;
    }
}

INLINE void map_codes(const Coding *coding, Ints codes[][2], int quads) {
    uint8_t entries[sizeof(Ints)];
    for (unsigned index = 0; index < sizeof entries; index++)
        entries[index] = coding->map[index % 16] + BYTE_ZERO;
    const Ints table = load_ints(entries);
    for (int quad = 0; quad < quads; quad++)
        UNROLL for (int side = 0; side < 2; side++) codes[quad][side] = look_up(table, codes[quad][side]);
}

INLINE void expand_group(const Matrix *matrix, int panel, int start, Expanded *restrict expanded, const int bits) {
    const Coding coding = matrix->coding;
    const int chunks = MIN(GROUP, matrix->inputs - start) / CHUNK, blocks = coding.block == HALF ? 2 : 1;
    Floats scales[2] = {0}, minima[2] = {0};
    if (coding.nested) {
        const Ints *factors = find_factors(matrix, panel, start);
        UNROLL for (int side = 0; side < 2; side++) {
            __builtin_prefetch(factors + 8 + side);
            scales[side] = from_float16(factors[side]), minima[side] = -from_float16(factors[side] >> 16);
        }
    }
    for (int chunk = 0; chunk < chunks; chunk++) {
        const Ints *slab = find_codes(matrix, panel, start + chunk * CHUNK);
        UNROLL for (unsigned line = 0; line < (2 * bits + 2) * sizeof(Ints); line += CACHE_LINE)
            __builtin_prefetch((const uint8_t *)slab + LOOKAHEAD + line, 0, LOCALITY);
        expand_chunk(slab, expanded->codes + chunk * QUADS, bits);
        for (int block = 0; block < blocks; block++)
            UNROLL for (int side = 0; side < 2; side++) {
                const Ints stored = slab[2 * bits + block] >> 16 * side;
                const int index = chunk * blocks + block;
                const Ints scale = (Ints)((Bits)stored << 24) >> 24;
                expanded->scales[index][side] = coding.nested ? to_floats(scale) * scales[side] : from_float16(stored);
                if (coding.minima)
                    expanded->offsets[index][side] = to_floats(stored >> 8 & 255) * minima[side];
            }
    }
    if (coding.mapped)
        map_codes(&coding, expanded->codes, chunks * QUADS);
}

void expand_codes(const Matrix *matrix, int panel, int start, Expanded *expanded) {
    /* One copy of the loop for each width, so that its shifts are constants. */
    UNROLL for (int bits = 2; bits <= 8; bits++)
        if (bits == matrix->coding.bits && bits != 7)
            expand_group(matrix, panel, start, expanded, bits);
}

void unpack_codes(const Matrix *matrix, int output, float *weights) {
    int panel = output / PANEL;
    matrix = find_owner(matrix, &panel);
    const Coding *coding = &matrix->coding;
    const int side = output % PANEL / LANES, lane = output % LANES;
    Expanded expanded;
    for (int input = 0; input < matrix->inputs; input++) {
        const int own = input % GROUP, block = own >> __builtin_ctz(coding->block);
        if (!own)
            expand_codes(matrix, panel, input, &expanded);
        const int8_t code = (expanded.codes[own / 4][side][lane] >> own % 4 * 8) - expanded_zero(coding);
        const float offset = coding->minima ? expanded.offsets[block][side][lane] : 0;
        weights[input] = code * expanded.scales[block][side][lane] + offset;
    }
}

INLINE float chunk_scale(const float *values) {
    Floats peaks = splat(0), faults = splat(0);
    UNROLL for (int index = 0; index < CHUNK; index += LANES) {
        Floats size = magnitude(load(values + index));
#ifdef NARROW_QUAD_SUMS
        size += swapped(size, 1); /* Two neighbours fit in a byte together, so 16-bit sums do not overflow. */
#endif
        peaks = larger(peaks, size);
        faults += size * 0; /* A NaN must reach the scale, since integers would hide it. */
    }
    const float scale = lane_max(peaks) / INT8_MAX + lane_sum(faults);
    return MAX(SMALLEST_SCALE, scale);
}

/* Each loop is short, so that the chunks' long chains of dependent steps overlap. */
void set_code_group(CodeGroup *restrict group, const float *restrict values, int count) {
    for (int chunk = 0; chunk < count / CHUNK; chunk++)
        group->scales[chunk] = chunk_scale(values + chunk * CHUNK);
    for (int half = 0; half < count / HALF; half++) {
        const Floats factor = splat(1 / group->scales[half / 2]);
        Ints sums = {0};
        UNROLL for (int index = 0; index < HALF; index += LANES) {
            const Ints integers = nearest(load(values + half * HALF + index) * factor);
            store_bytes(group->bytes + half * HALF + index, integers);
            sums += integers;
        }
        const float sum = lane_sum(to_floats(sums));
        group->sums[0][half] = (int64_t)sum;
        group->totals[first_total(HALF) + half] = sum * group->scales[half / 2];
    }
    for (int chunk = 0; chunk < count / CHUNK; chunk++) {
        group->sums[1][chunk] = group->sums[0][2 * chunk] + group->sums[0][2 * chunk + 1];
        group->totals[first_total(CHUNK) + chunk] = group->sums[1][chunk] * group->scales[chunk];
    }
}

typedef struct {
    const Matrix *matrix;
    const uint8_t *codes;
    const uint16_t *scales;
    const int32_t *factors;
    int first;
} CodePacking;

static void pack_code_panel(const void *job, int index) {
    const CodePacking *given = job;
    const Matrix *matrix = given->matrix;
    const int bits = matrix->coding.bits, low = low_bits(bits), blocks = CHUNK / matrix->coding.block;
    const int panel = given->first / PANEL + index, groups = ceil_div(matrix->inputs, GROUP);
    for (int input = 0; input < matrix->inputs; input += CHUNK) {
        Ints *slab = find_codes(matrix, panel, input);
        for (int output = 0; output < PANEL; output++) {
            const size_t row = index * PANEL + output, place = row * matrix->inputs + input;
            const int side = output / LANES, lane = output % LANES;
            for (int quad = 0; quad < QUADS; quad++) {
                const uint32_t codes = *(const Lane *)(given->codes + place + 4 * quad);
                set_bits(slab + side * bits, lane, low, quad, codes);
                if (bits > low)
                    set_bits(slab + side * bits + low, lane, bits - low, quad, codes >> low);
            }
            for (int block = 0; block < blocks; block++)
                slab[2 * bits + block][lane] |= (uint32_t)given->scales[place / CHUNK * blocks + block] << 16 * side;
            if (matrix->coding.nested && input % GROUP == 0)
                find_factors(matrix, panel, input)[side][lane] = given->factors[row * groups + input / GROUP];
        }
    }
}

void matrix_pack_codes(Pool *pool, const Matrix *matrix, const uint8_t *codes, const uint16_t *scales,
                       const int32_t *factors, int first, int count) {
    pool_run(pool, pack_code_panel, &(CodePacking){matrix, codes, scales, factors, first}, count / PANEL);
}

size_t code_bytes(const Matrix *matrix) {
    const size_t groups = matrix->coding.nested * (size_t)own_panels(matrix) * ceil_div(matrix->inputs, GROUP);
    return (STREAMS * stream_vectors(matrix) + 2 * groups) * sizeof(Ints);
}
