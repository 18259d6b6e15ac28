/* multiply_panel on vector registers. */
#ifndef AMX
#include "matrix.h"

enum {
    TILE = 6, /* Rows that are computed together: 12 sums and 4 operands fill AVX2's registers. */
    VECTOR = sizeof(Ints),
};

/* One group of one panel, against up to TILE rows. */
typedef struct {
    const float *group;
    int inputs;
    const RowGroup *rows;
    const float *scales;
    float (*sums)[PANEL];
    /* Each tile fetches its share of the weights to come, so memory is busy for as long as the core is. */
    const uint8_t *fetch;
    size_t fetch_step;
} Tile;

INLINE void fetch_ahead(Tile *tile, const int bytes) {
    UNROLL for (int line = 0; line < bytes / CACHE_LINE; line++) {
        __builtin_prefetch(tile->fetch, 0, 2);
        tile->fetch += tile->fetch_step;
    }
}

INLINE void add_scaled(const Tile *tile, int row, int side, Ints sums) {
    float *total = tile->sums[row] + side * LANES;
    store(total, fused(to_floats(sums), load(tile->group + side * LANES) * tile->scales[row], load(total)));
}

#define EACH_SUM UNROLL for (int row = 0; row < rows; row++) UNROLL for (int side = 0; side < 2; side++)

INLINE void multiply_shorts(Tile tile, const int rows) {
    enum { STRIDE = 8 }; /* Inputs for each turn of the loop. */
    const uint8_t *weights = (const uint8_t *)(tile.group + PANEL);
    PairSums sums[TILE][2] = {0};
    int start = 0;
    do {
        fetch_ahead(&tile, STRIDE * VECTOR);
        UNROLL for (int input = 0; input < STRIDE; input += 2, weights += 2 * VECTOR) {
            const Ints columns[2] = {load_ints(weights), load_ints(weights + VECTOR)};
            UNROLL for (int row = 0; row < rows; row++) {
                const Ints pair = splat_lane(tile.rows[row].shorts + start + input);
                UNROLL for (int side = 0; side < 2; side++) {
                    sums[row][side] = add_pair_products(sums[row][side], pair, columns[side]);
                }
            }
        }
    } while ((start += STRIDE) < tile.inputs);
    EACH_SUM add_scaled(&tile, row, side, pair_totals(sums[row][side]));
}

INLINE void add_chunk(Tile *tile, int start, Ints sums[][2], const int rows) {
    const uint8_t *weights = (const uint8_t *)(tile->group + PANEL) + start * PANEL;
    UNROLL for (int input = 0; input < CHUNK; input += 4, weights += 2 * VECTOR) {
        if (input % 8 == 0)
            fetch_ahead(tile, 4 * VECTOR);
        const Ints columns[2] = {load_ints(weights), load_ints(weights + VECTOR)};
        UNROLL for (int row = 0; row < rows; row++) {
            const Ints quad = splat_lane(tile->rows[row].bytes + start + input);
            UNROLL for (int side = 0; side < 2; side++) {
                sums[row][side] = add_quad_products(sums[row][side], columns[side], quad);
            }
        }
    }
}

INLINE void multiply_bytes(Tile tile, const int rows) {
    Ints sums[TILE][2];
#ifdef NARROW_QUAD_SUMS
    EACH_SUM sums[row][side] = splat_ints(0);
    for (int start = 0; start < tile.inputs; start += CHUNK) {
        Ints narrow[TILE][2];
        EACH_SUM narrow[row][side] = splat_lane(tile.rows[row].chunk_starts[start / CHUNK]);
        add_chunk(&tile, start, narrow, rows);
        EACH_SUM sums[row][side] += quad_totals(narrow[row][side]);
    }
#else
    EACH_SUM sums[row][side] = splat_ints(tile.rows[row].start);
    for (int start = 0; start < tile.inputs; start += CHUNK)
        add_chunk(&tile, start, sums, rows);
#endif
    EACH_SUM add_scaled(&tile, row, side, sums[row][side]);
}

/* One copy of the loop for each shape, so that its sums live in registers. */
#define TILE_KERNELS(rows)                                                                                   \
    static void bytes_##rows(const Tile *tile) { multiply_bytes(*tile, rows); }                              \
    static void shorts_##rows(const Tile *tile) { multiply_shorts(*tile, rows); }
TILE_KERNELS(1)
TILE_KERNELS(2)
TILE_KERNELS(3)
TILE_KERNELS(4)
TILE_KERNELS(5)
TILE_KERNELS(6)

static void (*const KERNELS[2][TILE])(const Tile *) = {
    {bytes_1, bytes_2, bytes_3, bytes_4, bytes_5, bytes_6},
    {shorts_1, shorts_2, shorts_3, shorts_4, shorts_5, shorts_6},
};

void multiply_panel(const Matrix *matrix, int panel, const Rows *rows, int first, int count,
                    float sums[][PANEL]) {
    const int tiles = ceil_div(count, TILE), height = count / tiles, taller = count % tiles;
    const uint8_t *group = matrix->panels + panel * panel_bytes(matrix);
    Tile tile = {.fetch_step = ceil_div(CACHE_LINE, tiles)};
    memset(sums, 0, count * sizeof *sums);

    for (int start = 0; start < matrix->inputs; start += GROUP) {
        const size_t place = (size_t)(start / GROUP) * rows->count + first;
        tile.group = (const float *)group;
        tile.inputs = MIN(GROUP, matrix->inputs - start);
        tile.fetch = group + LOOKAHEAD;
        group += group_bytes(matrix, tile.inputs);
        for (int index = 0, row = 0; index < tiles; index++) {
            const int tile_rows = height + (index < taller);
            tile.rows = rows->groups + place + row;
            tile.scales = rows->scales + place + row;
            tile.sums = sums + row;
            KERNELS[matrix->weight_bytes - 1][tile_rows - 1](&tile);
            tile.fetch += tile.fetch_step * tile.inputs * PANEL * matrix->weight_bytes / CACHE_LINE;
            row += tile_rows;
        }
    }
}
#endif
