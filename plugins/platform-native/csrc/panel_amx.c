/* multiply_integers on the matrix registers. Its sums are those of panel_simd.c, to the bit.
 *
 * They multiply bytes only, so a 16-bit product is four of them: high and low bytes by high and low bytes.
 */
#ifdef AMX
#include "amx.h"
#include "matrix.h"

enum { WEIGHT_LINE = 4 * PANEL }; /* Bytes from four inputs to the next four. */

INLINE void fetch_burst(Fetch *fetch, int lines) {
    for (int line = 0; line < lines; line++)
        fetch_ahead(fetch);
}

INLINE void add_scaled(float *total, Ints whole, Floats columns, float row) {
    store(total, fused(to_floats(whole), columns * row, load(total)));
}

/* Some rows of a group, whose integer sums are in `count` lines of `whole` from `line` on. */
typedef struct {
    const float *columns, *scales;
    float (*sums)[PANEL];
    int line, count;
} Part;

/* The last tile is moved back to end with the rows, so it may repeat some. */
INLINE int top_row(Part all, int height, int tile) { return MIN(tile * height, all.count - height); }

INLINE Part part_of(Part all, int height, int tile, int line) {
    const int row = MIN(tile * height, all.count);
    return (Part){all.columns, all.scales + row, all.sums + row, line + row - top_row(all, height, tile),
                  MIN(height, all.count - row)};
}

INLINE void scale_bytes(int32_t whole[][PANEL], Part part) {
    if (!part.count)
        return;
    const Floats left = load(part.columns), right = load(part.columns + LANES);
    for (int row = 0; row < part.count; row++) {
        const float scale = part.scales[row];
        add_scaled(part.sums[row], load_ints(whole[part.line + row]), left, scale);
        add_scaled(part.sums[row] + LANES, load_ints(whole[part.line + row] + LANES), right, scale);
    }
}

INLINE void scale_shorts(int32_t whole[][PANEL], Part part, int side) {
    if (!part.count)
        return;
    typedef uint32_t Wrapping __attribute__((vector_size(LANES * 4)));
    const Floats columns = load(part.columns + side * LANES);
    for (int row = 0; row < part.count; row++) {
        const int32_t *upper = whole[part.line + row], *lower = whole[AMX_LINES + part.line + row];
        const Wrapping high = ((Wrapping)load_ints(upper) << 8) + (Wrapping)load_ints(upper + LANES);
        add_scaled(part.sums[row] + side * LANES, (Ints)((high << 8) + (Wrapping)load_ints(lower)), columns,
                   part.scales[row]);
    }
}

INLINE void multiply_bytes(const uint8_t *slab, const ByteGroup *upper, const ByteGroup *lower, int start) {
    _tile_loadd(LEFT, slab, WEIGHT_LINE);
    _tile_loadd(UPPER, upper->bytes + start, sizeof(ByteGroup));
    _tile_dpbssd(UPPER_LEFT, UPPER, LEFT);
    _tile_loadd(RIGHT, slab + AMX_BYTES, WEIGHT_LINE);
    _tile_dpbssd(UPPER_RIGHT, UPPER, RIGHT);
    if (lower) {
        _tile_loadd(LOWER, lower->bytes + start, sizeof(ByteGroup));
        _tile_dpbssd(LOWER_LEFT, LOWER, LEFT);
        _tile_dpbssd(LOWER_RIGHT, LOWER, RIGHT);
    }
}

/* The sums are worth 2^16 in UPPER_LEFT, 2^8 in UPPER_RIGHT and 1 in LOWER_LEFT. */
INLINE void multiply_shorts(const uint8_t *high, const ShortGroup *rows, int start) {
    _tile_loadd(LEFT, high, WEIGHT_LINE);
    _tile_loadd(UPPER, rows->high + start, sizeof(ShortGroup));
    _tile_dpbssd(UPPER_LEFT, UPPER, LEFT);
    _tile_loadd(LOWER, rows->low + start, sizeof(ShortGroup));
    _tile_dpbusd(UPPER_RIGHT, LOWER, LEFT);
    _tile_loadd(RIGHT, high + DEPTH * PANEL, WEIGHT_LINE);
    _tile_dpbsud(UPPER_RIGHT, UPPER, RIGHT);
    _tile_dpbuud(LOWER_LEFT, LOWER, RIGHT);
}

void multiply_integers(const Matrix *matrix, int panel, const Rows *rows, int first, int count,
                       float sums[][PANEL]) {
    const int tiles = ceil_div(count, AMX_LINES), height = ceil_div(count, tiles);
    const int bursts = 2 * (matrix->format == BYTES ? ceil_div(tiles, 2) : 2 * tiles);
    const int lines = ceil_div(GROUP * PANEL * matrix->format / (STREAMS * CACHE_LINE), bursts);
    _Alignas(CACHE_LINE) int32_t whole[2 * AMX_LINES][PANEL];
    Part earlier[2] = {0}; /* Sums in `whole` are scaled while the next are being multiplied. */
    memset(sums, 0, count * sizeof *sums);
    amx_shape(height);

    for (int start = 0; start < matrix->inputs; start += GROUP) {
        const size_t place = (size_t)(start / GROUP) * rows->count + first;
        const int inputs = matrix->inputs - start;
        const uint8_t *slabs[2] = {find_slab(matrix, panel, start), find_slab(matrix, panel, start + DEPTH)};
        Fetch fetch = fetch_from(matrix, panel, start, CACHE_LINE);
        const Part all = {find_scales(matrix, panel, start), rows->scales + place, sums, 0, count};

        if (matrix->format == BYTES)
            for (int tile = 0; tile < tiles; tile += 2) {
                const bool both = tile + 1 < tiles;
                const ByteGroup *upper = bytes_of(rows) + place + top_row(all, height, tile);
                const ByteGroup *lower = both ? bytes_of(rows) + place + top_row(all, height, tile + 1) : NULL;
                amx_clear(both);
                for (int half = 0; half < 2; half++) {
                    if (half * AMX_BYTES < inputs)
                        multiply_bytes(slabs[half], upper, lower, half * AMX_BYTES);
                    fetch_burst(&fetch, lines);
                    scale_bytes(whole, earlier[half]);
                }
                amx_store(whole, sizeof *whole, both);
                earlier[0] = part_of(all, height, tile, 0), earlier[1] = part_of(all, height, tile + 1, AMX_LINES);
            }
        else
            for (int tile = 0; tile < tiles; tile++)
                for (int side = 0; side < 2; side++) {
                    const ShortGroup *upper = shorts_of(rows) + place + top_row(all, height, tile);
                    _tile_zero(UPPER_LEFT);
                    _tile_zero(UPPER_RIGHT);
                    _tile_zero(LOWER_LEFT);
                    for (int half = 0; half < 2; half++) {
                        if (half * AMX_BYTES < inputs)
                            multiply_shorts(slabs[half] + side * AMX_BYTES, upper, half * AMX_BYTES);
                        fetch_burst(&fetch, lines);
                    }
                    scale_shorts(whole, earlier[0], !side);
                    amx_store(whole, sizeof *whole, false);
                    _tile_stored(LOWER_LEFT, whole[AMX_LINES], sizeof *whole);
                    earlier[0] = part_of(all, height, tile, 0);
                }
    }
    if (matrix->format == BYTES)
        scale_bytes(whole, earlier[0]), scale_bytes(whole, earlier[1]);
    else
        scale_shorts(whole, earlier[0], 1);
}
#endif
