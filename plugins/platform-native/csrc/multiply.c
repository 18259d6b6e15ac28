/* The matrix product. With few rows it runs at the speed of memory, with many at that of the multipliers. */
#include "matrix.h"

enum {
    LOOKAHEAD = 8192, /* Bytes between the weights in use and those being fetched. */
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

typedef struct {
    const Matrix *matrix;
    const Rows *rows;
    Merge merge;
    float *result;
    int run; /* Rows in each task. */
} Product;

static void multiply_task(const void *job, int index) {
    const Product *product = job;
    const Matrix *matrix = product->matrix;
    const int panels = matrix->outputs / PANEL, panel = index % panels;
    const int first = index / panels * product->run, count = MIN(product->run, product->rows->count - first);
    _Alignas(CACHE_LINE) float sums[MAX_RUN][PANEL];
    multiply_panel(matrix, panel, product->rows, first, count, sums);

    for (int row = 0; row < count; row++) {
        const size_t place = (size_t)(first + row) * matrix->outputs + panel * PANEL;
        Floats left = load(sums[row]), right = load(sums[row] + LANES);
        if (matrix->bias) {
            left += load(matrix->bias + panel * PANEL);
            right += load(matrix->bias + panel * PANEL + LANES);
        }
        if (product->merge == SWIGLU || product->merge == GEGLU) {
            /* Both are x times the logistic function: of x, or of twice what GELU takes the tanh of. */
            const Floats x = product->merge == GEGLU ? left * (1.59576912f + 0.07135481f * left * left) : left;
            store(product->result + place / 2, left / (1 + power_of_two(within(x * -LOG2_E, 100))) * right);
            continue;
        }
        if (product->merge == ADD) {
            left += load(product->result + place);
            right += load(product->result + place + LANES);
        }
        store(product->result + place, left);
        store(product->result + place + LANES, right);
    }
}

void multiply(Pool *pool, const Matrix *matrix, const Rows *rows, Merge merge, float *result) {
    const int run = round_up(ceil_div(rows->count, ceil_div(rows->count, MAX_RUN)), TILE);
    const int tasks = ceil_div(rows->count, run) * (matrix->outputs / PANEL);
    pool_run(pool, multiply_task, &(Product){matrix, rows, merge, result, run}, tasks);
}
