/* multiply_integers on vector registers. */
#ifndef AMX
#include "matrix.h"

enum {
    TILE = 6, /* Rows that are computed together: 12 sums and 4 operands fill AVX2's registers. */
    VECTOR = sizeof(Ints),
};

/* One group of one panel, against up to TILE rows. */
typedef struct {
    const uint8_t *slabs[GROUP / CHUNK];
    const float *columns; /* The scales of the weights. */
    int chunks;
    const ShortGroup *shorts;
    const ByteGroup *bytes;
    const float *scales;
    float (*sums)[PANEL];
} Tile;

/* Each tile fetches its share of the weights to come, so memory is busy for as long as the core is. */
INLINE void fetch_share(Fetch *fetch, const int input, const int weight_bytes) {
    if (input * PANEL * weight_bytes % (STREAMS * CACHE_LINE) == 0)
        fetch_ahead(fetch);
}

INLINE void add_scaled(const Tile *tile, int row, int side, Ints sums) {
    float *total = tile->sums[row] + side * LANES;
    store(total, fused(to_floats(sums), load(tile->columns + side * LANES) * tile->scales[row], load(total)));
}

#define EACH_SUM UNROLL for (int row = 0; row < rows; row++) UNROLL for (int side = 0; side < 2; side++)

INLINE void multiply_shorts(const Tile tile, Fetch *fetch, const int rows) {
    PairSums sums[TILE][2] = {0};
    int chunk = 0;
    do {
        const uint8_t *weights = tile.slabs[chunk];
        UNROLL for (int input = 0; input < CHUNK; input += 2, weights += 2 * VECTOR) {
            fetch_share(fetch, input, 2);
            const Ints columns[2] = {load_ints(weights), load_ints(weights + VECTOR)};
            UNROLL for (int row = 0; row < rows; row++) {
                const Ints pair = splat_lane(tile.shorts[row].shorts + chunk * CHUNK + input);
                UNROLL for (int side = 0; side < 2; side++) {
                    sums[row][side] = add_pair_products(sums[row][side], pair, columns[side]);
                }
            }
        }
    } while (++chunk < tile.chunks);
    EACH_SUM add_scaled(&tile, row, side, pair_totals(sums[row][side]));
}

INLINE void add_chunk(const Tile *tile, Fetch *fetch, int chunk, Ints sums[][2], const int rows) {
    const uint8_t *weights = tile->slabs[chunk];
    UNROLL for (int input = 0; input < CHUNK; input += 4, weights += 2 * VECTOR) {
        fetch_share(fetch, input, 1);
        const Ints columns[2] = {load_ints(weights), load_ints(weights + VECTOR)};
        UNROLL for (int row = 0; row < rows; row++) {
            const Ints quad = splat_lane(tile->bytes[row].bytes + chunk * CHUNK + input);
            UNROLL for (int side = 0; side < 2; side++) {
                sums[row][side] = add_quad_products(sums[row][side], columns[side], quad);
            }
        }
    }
}

INLINE void multiply_bytes(const Tile tile, Fetch *fetch, const int rows) {
    Ints sums[TILE][2];
#ifdef NARROW_QUAD_SUMS
    EACH_SUM sums[row][side] = splat_ints(0);
    for (int chunk = 0; chunk < tile.chunks; chunk++) {
        Ints narrow[TILE][2];
        EACH_SUM narrow[row][side] = splat_lane(tile.bytes[row].chunk_starts[chunk]);
        add_chunk(&tile, fetch, chunk, narrow, rows);
        EACH_SUM sums[row][side] += quad_totals(narrow[row][side]);
    }
#else
    EACH_SUM sums[row][side] = splat_ints(tile.bytes[row].start);
    for (int chunk = 0; chunk < tile.chunks; chunk++)
        add_chunk(&tile, fetch, chunk, sums, rows);
#endif
    EACH_SUM add_scaled(&tile, row, side, sums[row][side]);
}

/* One copy of the loop for each shape, so that its sums live in registers. It takes `count` tiles in turn. */
#define TILE_KERNEL(format, height)                                                                          \
    static void format##_##height(Tile *tile, Fetch *given, int count) {                                     \
        Fetch fetch = *given;                                                                                \
        for (; count--; tile->format += height, tile->scales += height, tile->sums += height)                \
            multiply_##format(*tile, &fetch, height);                                                        \
        given->next = fetch.next;                                                                            \
    }
#define TILE_KERNELS(height) TILE_KERNEL(bytes, height) TILE_KERNEL(shorts, height)
TILE_KERNELS(1)
TILE_KERNELS(2)
TILE_KERNELS(3)
TILE_KERNELS(4)
TILE_KERNELS(5)
TILE_KERNELS(6)

static void (*const KERNELS[2][TILE])(Tile *, Fetch *, int) = {
    {bytes_1, bytes_2, bytes_3, bytes_4, bytes_5, bytes_6},
    {shorts_1, shorts_2, shorts_3, shorts_4, shorts_5, shorts_6},
};

void multiply_integers(const Matrix *given, int panel, const Rows *rows, int first, int count,
                       float sums[][PANEL]) {
    const Matrix matrix = *given;
    const int tiles = ceil_div(count, TILE), height = count / tiles, taller = count % tiles;
    const int step = ceil_div(CACHE_LINE, tiles);
    memset(sums, 0, count * sizeof *sums);

    for (int start = 0; start < matrix.inputs; start += GROUP) {
        const size_t place = (size_t)(start / GROUP) * rows->count + first;
        Tile tile = {
            .columns = find_scales(&matrix, panel, start),
            .chunks = MIN(GROUP, matrix.inputs - start) / CHUNK,
            .shorts = shorts_of(rows) + place,
            .bytes = bytes_of(rows) + place,
            .scales = rows->scales + place,
            .sums = sums,
        };
        UNROLL for (int chunk = 0; chunk < GROUP / CHUNK; chunk++)
            tile.slabs[chunk] = find_slab(&matrix, panel, start + chunk * CHUNK);
        Fetch fetch = fetch_from(&matrix, panel, start, step);
        if (taller)
            KERNELS[matrix.format - 1][height](&tile, &fetch, taller);
        KERNELS[matrix.format - 1][height - 1](&tile, &fetch, tiles - taller);
    }
}
#endif
