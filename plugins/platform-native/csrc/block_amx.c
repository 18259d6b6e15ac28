/* block.h on the matrix registers, which multiply bfloat16 and add in float32.
 *
 * With two terms, a number is its nearest bfloat16 plus that of what remains, which is about as exact as the
 * cache, and a product leaves out only the two remainders' share. A block is converted once for all of a task.
 */
#ifdef AMX
#include "amx.h"
#include "block.h"

typedef uint32_t Pairs __attribute__((vector_size(LANES * 4), may_alias));

/* For each term, CHUNK factors of each of PANEL sums. */
typedef Pairs Columns[2][2][AMX_LINES];
/* For each term, CHUNK factors of each query. */
typedef Pairs Lines[2][QUERIES];

enum { CHUNKS = BLOCK / CHUNK };

size_t block_bytes(const Layer *layer) {
    return sizeof(Block) + CHUNKS * (sizeof(Lines) + 2 * ceil_div(layer->head_size, CHUNK) * sizeof(Columns));
}

INLINE Lines *weights_of(Block *block) { return (Lines *)block->scratch; }

/* [chunk of dimensions] */
INLINE Columns *keys_of(Block *block, int at) {
    return (Columns *)(weights_of(block) + CHUNKS) + at / CHUNK * (block->padded / CHUNK);
}

/* [chunk of positions] */
INLINE Columns *values_of(Block *block, int dim) { return keys_of(block, BLOCK) + dim / CHUNK * CHUNKS; }

INLINE Pairs rounded(Floats value) { return ((Pairs)value + 0x8000) & 0xffff0000; }

/* A lane takes one number from each vector. So a chunk's factor i goes with its factor i + LANES. */
INLINE void split(Floats left, Floats right, Pairs *first, Pairs *second, int terms) {
    *first = rounded(left) >> 16 | rounded(right);
    if (terms == 2)
        *second = rounded(left - (Floats)rounded(left)) >> 16 | rounded(right - (Floats)rounded(right));
}

void tile_set_query(const Block *block, Tile *tile, int query, const float *values) {
    Lines *lines = (Lines *)tile->numbers;
    for (int dim = 0; dim < block->padded; dim += CHUNK, lines++)
        split(load(values + dim), load(values + dim + LANES), &(*lines)[0][query], &(*lines)[1][query], block->terms);
}

/* Every other integer, from `place` on. */
INLINE Floats load_alternate(const Page *page, unsigned place) {
    const Pairs pairs = (Pairs)load_ints(page->shorts + place / 2 * 2);
    return to_floats((Ints)(place % 2 ? pairs : pairs << 16) >> 16);
}

INLINE Floats load_keys(const Block *block, int at, int dim) {
    return load_alternate(block->pages[at / PAGE], find_key(0, dim)) * load(block->key_scales + at);
}

INLINE Floats load_values(const Block *block, int at, int dim) {
    return load_alternate(block->pages[at / PAGE], find_value(at % PAGE, dim, block->padded)) * block->value_scales[at];
}

void block_open(Block *block) {
    const int padded = block->padded, terms = block->terms;
    const int from = MAX(0, block->first - block->base) / CHUNK * CHUNK, to = MIN(BLOCK, block->last + 1 - block->base);
    for (int at = from; at < to; at += CHUNK)
        for (int dim = 0; dim < padded; dim += CHUNK) {
            Columns *keys = keys_of(block, at) + dim / CHUNK, *values = values_of(block, dim) + at / CHUNK;
            for (int side = 0; side < 2; side++) {
                /* Pages are scattered, so the CPU cannot guess the next. */
                const int16_t *wanted = block->pages[at / PAGE + side + 2]->shorts + 2 * dim * PAGE;
                for (int line = 0; line < AMX_LINES; line++) {
                    __builtin_prefetch(wanted + 2 * line * LINE_SHORTS, 0, 2);
                    __builtin_prefetch(wanted + (2 * line + 1) * LINE_SHORTS, 0, 2);
                    split(load_keys(block, at + side * PAGE, dim + line),
                          load_keys(block, at + side * PAGE, dim + line + LANES), &(*keys)[0][side][line],
                          &(*keys)[1][side][line], terms);
                    split(load_values(block, at + line, dim + side * LANES),
                          load_values(block, at + line + LANES, dim + side * LANES), &(*values)[0][side][line],
                          &(*values)[1][side][line], terms);
                }
            }
        }
}

INLINE void load_lines(const Pairs *lines, bool both) {
    _tile_loadd(UPPER, lines, AMX_BYTES);
    if (both)
        _tile_loadd(LOWER, lines + AMX_LINES, AMX_BYTES);
}

INLINE void load_columns(const Pairs *columns) {
    _tile_loadd(LEFT, columns, AMX_BYTES);
    _tile_loadd(RIGHT, columns + AMX_LINES, AMX_BYTES);
}

INLINE void add_products(bool both) {
    _tile_dpbf16ps(UPPER_LEFT, UPPER, LEFT);
    _tile_dpbf16ps(UPPER_RIGHT, UPPER, RIGHT);
    if (both) {
        _tile_dpbf16ps(LOWER_LEFT, LOWER, LEFT);
        _tile_dpbf16ps(LOWER_RIGHT, LOWER, RIGHT);
    }
}

INLINE void add_chunk(Lines lines, Columns columns, int terms, bool both) {
    load_columns(columns[0][0]);
    for (int term = terms - 1; term >= 0; term--) {
        load_lines(lines[term], both);
        add_products(both);
    }
    if (terms == 2) {
        load_columns(columns[1][0]);
        add_products(both);
    }
}

void block_score(Block *block, const Tile *tile) {
    const bool both = tile->count > AMX_LINES;
    amx_shape(MIN(tile->count, AMX_LINES));
    for (int at = block->begin / CHUNK * CHUNK; at < block->end; at += CHUNK) {
        amx_clear(both);
        for (int chunk = 0; chunk < block->padded / CHUNK; chunk++)
            add_chunk(((Lines *)tile->numbers)[chunk], keys_of(block, at)[chunk], block->terms, both);
        amx_store(block->scores[0] + at, sizeof *block->scores, both);
    }
}

void block_mix(Block *block, Tile *tile) {
    const bool both = tile->count > AMX_LINES;
    const int from = block->begin / CHUNK, to = ceil_div(block->end, CHUNK), terms = block->terms;
    Lines *weights = weights_of(block);
    for (int chunk = from; chunk < to; chunk++)
        for (int query = 0; query < tile->count; query++) {
            const float *scores = block->scores[query] + chunk * CHUNK;
            split(load(scores), load(scores + LANES), &weights[chunk][0][query], &weights[chunk][1][query], terms);
        }
    AFTER_STORES(block);
    for (int dim = 0; dim < block->padded; dim += PANEL) {
        float *mixed = mixed_of(tile, 0, block->padded) + dim;
        amx_load(mixed, block->padded * sizeof(float), both);
        for (int chunk = from; chunk < to; chunk++)
            add_chunk(weights[chunk], values_of(block, dim)[chunk], terms, both);
        amx_store(mixed, block->padded * sizeof(float), both);
    }
}
#endif
