/* block.h on vector registers, in float32, reading the cache where it lies. */
#ifndef AMX
#include "block.h"

size_t block_bytes(const Model *model) { return sizeof(Block); }

void block_open(Block *block) {}

void tile_set_query(const Block *block, Tile *tile, int query, const float *values, float scale) {
    for (int dim = 0; dim < block->head_size; dim++)
        tile->numbers[dim * QUERIES + query] = values[dim] * scale;
}

INLINE void score(Block *block, const Tile *tile, const int count) {
    for (int at = block->begin / PANEL * PANEL; at < block->end; at += PANEL) {
        const Half *keys[2], *wanted[2][2];
        UNROLL for (int side = 0; side < 2; side++) {
            const int page = (at + side * LANES) / PAGE;
            keys[side] = block->pages[page] + (at + side * LANES) % PAGE;
            wanted[side][0] = block->pages[page + ceil_div(PANEL, PAGE)];
            wanted[side][1] = block->pages[page] + PAGE * block->padded;
        }
        Floats sums[QUERIES][2];
        UNROLL for (int query = 0; query < count; query++) sums[query][0] = sums[query][1] = splat(0);
        for (int pair = 0; pair < block->head_size / 2; pair++) {
            /* Pages are scattered, so the CPU cannot guess the next keys or these keys' values. */
            UNROLL for (int side = 0; side < ceil_div(PANEL, PAGE); side++) {
                __builtin_prefetch(wanted[side][0] + pair * LINE_HALVES, 0, 2);
                __builtin_prefetch(wanted[side][1] + pair * LINE_HALVES, 0, 2);
            }
            UNROLL for (int side = 0; side < 2; side++) {
                const int dim = 2 * pair + side;
                const Floats left = load_halves(keys[0] + dim * PAGE), right = load_halves(keys[1] + dim * PAGE);
                UNROLL for (int query = 0; query < count; query++) {
                    const Floats factor = splat(tile->numbers[dim * QUERIES + query]);
                    sums[query][0] = fused(factor, left, sums[query][0]);
                    sums[query][1] = fused(factor, right, sums[query][1]);
                }
            }
        }
        UNROLL for (int query = 0; query < count; query++) {
            store(block->scores[query] + at, sums[query][0]);
            store(block->scores[query] + at + LANES, sums[query][1]);
        }
    }
}

/* Add PANEL dimensions of the weighted values. */
INLINE void mix(const Block *block, Tile *tile, int dim, const int count) {
    const int padded = block->padded;
    Floats sums[QUERIES][2];
    UNROLL for (int query = 0; query < count; query++) {
        sums[query][0] = load(mixed_of(tile, query, padded) + dim);
        sums[query][1] = load(mixed_of(tile, query, padded) + dim + LANES);
    }
    for (int at = block->begin; at < block->end;) {
        const int stop = MIN(block->end, (at / PAGE + 1) * PAGE);
        const Half *values = block->pages[at / PAGE] + (PAGE + at % PAGE) * padded + dim;
        for (; at < stop; at++, values += padded) {
            const Floats left = load_halves(values), right = load_halves(values + LANES);
            UNROLL for (int query = 0; query < count; query++) {
                const Floats weight = splat(block->scores[query][at]);
                sums[query][0] = fused(weight, left, sums[query][0]);
                sums[query][1] = fused(weight, right, sums[query][1]);
            }
        }
    }
    UNROLL for (int query = 0; query < count; query++) {
        store(mixed_of(tile, query, padded) + dim, sums[query][0]);
        store(mixed_of(tile, query, padded) + dim + LANES, sums[query][1]);
    }
}

/* One copy of the loops for each count, so that their sums live in registers. */
#define WITH_COUNT(tile) UNROLL for (int count = 1; count <= QUERIES; count++) if (count == (tile)->count)

void block_score(Block *block, const Tile *tile) { WITH_COUNT(tile) score(block, tile, count); }

void block_mix(Block *block, Tile *tile) {
    WITH_COUNT(tile) for (int dim = 0; dim < block->head_size; dim += PANEL) mix(block, tile, dim, count);
}
#endif
