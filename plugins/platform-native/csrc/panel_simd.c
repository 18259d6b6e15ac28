/* multiply_integers on vector registers. */
#ifndef AMX
#include "matrix.h"

enum {
    TILE = 6, /* Rows that are computed together: 12 sums and 4 operands fill AVX2's registers. */
    VECTOR = sizeof(Ints),
};

/* One group of one panel. */
typedef struct {
    const uint8_t *slabs[GROUP / CHUNK];
    const float *columns; /* The scales of the weights. */
    int chunks;
    int fetches; /* With each chunk of each tile, so that memory is busy for as long as the core is. */
} PanelGroup;

#define EACH_SUM UNROLL for (int row = 0; row < rows; row++) UNROLL for (int side = 0; side < 2; side++)

INLINE const uint8_t *open_chunk(const PanelGroup *weights, int chunk, Fetch *fetch) {
    int left = weights->fetches;
    do fetch_ahead(fetch);
    while (--left);
    return weights->slabs[chunk];
}

INLINE void sum_shorts(const PanelGroup *weights, const ShortGroup *groups, Fetch *fetch, Ints totals[][2], const int rows) {
    PairSums sums[TILE][2] = {0};
    int chunk = 0;
    do {
        const uint8_t *slab = open_chunk(weights, chunk, fetch);
        UNROLL for (int input = 0; input < CHUNK; input += 2, slab += 2 * VECTOR) {
            const Ints columns[2] = {load_ints(slab), load_ints(slab + VECTOR)};
            UNROLL for (int row = 0; row < rows; row++) {
                const Ints pair = splat_lane(groups[row].shorts + chunk * CHUNK + input);
                UNROLL for (int side = 0; side < 2; side++) {
                    sums[row][side] = add_pair_products(sums[row][side], pair, columns[side]);
                }
            }
        }
    } while (++chunk < weights->chunks);
    EACH_SUM totals[row][side] = pair_totals(sums[row][side]);
}

INLINE void add_chunk(const uint8_t *slab, const ByteGroup *groups, int chunk, Ints sums[][2], const int rows) {
    UNROLL for (int input = 0; input < CHUNK; input += 4, slab += 2 * VECTOR) {
        const Ints columns[2] = {load_ints(slab), load_ints(slab + VECTOR)};
        UNROLL for (int row = 0; row < rows; row++) {
            const Ints quad = splat_lane(groups[row].bytes + chunk * CHUNK + input);
            UNROLL for (int side = 0; side < 2; side++) {
                sums[row][side] = add_quad_products(sums[row][side], columns[side], quad);
            }
        }
    }
}

INLINE void sum_bytes(const PanelGroup *weights, const ByteGroup *groups, Fetch *fetch, Ints sums[][2], const int rows) {
    int chunk = 0;
#ifdef NARROW_QUAD_SUMS
    EACH_SUM sums[row][side] = splat_ints(0);
    do {
        Ints narrow[TILE][2];
        EACH_SUM narrow[row][side] = splat_lane(groups[row].chunk_starts[chunk]);
        add_chunk(open_chunk(weights, chunk, fetch), groups, chunk, narrow, rows);
        EACH_SUM sums[row][side] += quad_totals(narrow[row][side]);
    } while (++chunk < weights->chunks);
#else
    EACH_SUM sums[row][side] = splat_ints(groups[row].start);
    do add_chunk(open_chunk(weights, chunk, fetch), groups, chunk, sums, rows);
    while (++chunk < weights->chunks);
#endif
}

/* Add one group's products for `tiles` tiles of `rows` rows, from the group at `place` on. */
INLINE void multiply_tiles(const PanelGroup *weights, const Rows *given, size_t place, Fetch *fetch, int tiles,
                           float results[][PANEL], const Format format, const int rows) {
    const Rows input = *given;
    for (; tiles--; place += rows, results += rows) {
        Ints sums[TILE][2];
        if (format == BYTES)
            sum_bytes(weights, bytes_of(&input) + place, fetch, sums, rows);
        else
            sum_shorts(weights, shorts_of(&input) + place, fetch, sums, rows);
        const Floats columns[2] = {load(weights->columns), load(weights->columns + LANES)};
        UNROLL for (int row = 0; row < rows; row++) {
            const float scale = input.scales[place + row];
            UNROLL for (int side = 0; side < 2; side++) {
                float *total = results[row] + side * LANES;
                store(total, fused(to_floats(sums[row][side]), columns[side] * scale, load(total)));
            }
        }
    }
}

/* The rows are `taller` tiles of height + 1, and then tiles of `height`. */
INLINE void multiply_groups(const Matrix *given, int panel, const Rows *rows, int first, int tiles, int taller,
                            float sums[][PANEL], const Format format, const int height) {
    Matrix matrix = *given;
    matrix.format = format;
    const int bytes = CHUNK * PANEL * format / STREAMS, fetches = ceil_div(bytes, CACHE_LINE * tiles);
    const int step = ceil_div(bytes, fetches * tiles), later = taller * (height + 1);
    for (int start = 0; start < matrix.inputs; start += GROUP) {
        const size_t place = (size_t)(start / GROUP) * rows->count + first;
        PanelGroup weights = {
            .columns = find_scales(&matrix, panel, start),
            .chunks = MIN(GROUP, matrix.inputs - start) / CHUNK,
            .fetches = fetches,
        };
        UNROLL for (int chunk = 0; chunk < GROUP / CHUNK; chunk++)
            weights.slabs[chunk] = find_slab(&matrix, panel, start + chunk * CHUNK);
        Fetch fetch = fetch_from(&matrix, panel, start, step);
        if (height < TILE)
            multiply_tiles(&weights, rows, place, &fetch, taller, sums, format, height + 1);
        multiply_tiles(&weights, rows, place + later, &fetch, tiles - taller, sums + later, format, height);
    }
}

void multiply_integers(const Matrix *matrix, int panel, const Rows *rows, int first, int count,
                       float sums[][PANEL]) {
    const int tiles = ceil_div(count, TILE);
    memset(sums, 0, count * sizeof *sums);
    /* One copy of the loops for each shape, so that their sums live in registers. */
    UNROLL for (Format format = BYTES; format <= SHORTS; format++) UNROLL for (int height = 1; height <= TILE; height++)
        if (format == matrix->format && height == count / tiles)
            multiply_groups(matrix, panel, rows, first, tiles, count % tiles, sums, format, height);
}
#endif
