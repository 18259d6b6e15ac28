/* block.h on vector registers, in 16-bit integers, reading the cache where it lies.
 *
 * Queries and keys are scaled as in shorts.h. A query's weights in a block, with the values' scales multiplied
 * in, are scaled to add up to under 2^15. So both products are exact.
 */
#ifndef AMX
#include "block.h"
#include "shorts.h"

size_t block_bytes(const Layer *layer) { return sizeof(Block); }

void block_open(Block *block) {}

/* A tile's queries are lanes[padded / 2][QUERIES]. */
void tile_set_query(const Block *block, Tile *tile, int query, const float *values) {
    int16_t integers[block->padded];
    tile->scales[query] = round_group(values, block->padded, activation_scale_16(values, block->padded), integers);
    for (int pair = 0; pair < block->padded / 2; pair++)
        memcpy(tile->numbers + pair * QUERIES + query, integers + 2 * pair, sizeof(Lane));
}

#define EACH_QUERY UNROLL for (int query = 0; query < count; query++)

/* `pairs` is a lane for the first query, and `stride` bytes lead to the next. */
INLINE void add_pairs(PairSums sums[][2], const void *pairs, size_t stride, Ints left, Ints right, const int count) {
    EACH_QUERY {
        const Ints pair = splat_lane((const uint8_t *)pairs + query * stride);
        sums[query][0] = add_pair_products(sums[query][0], pair, left);
        sums[query][1] = add_pair_products(sums[query][1], pair, right);
    }
}

INLINE void score(Block *block, const Tile *tile, const int count) {
    const int pairs = block->head_size / 2, values = find_value(0, 0, block->padded);
    for (int at = block->begin / SPAN * SPAN; at < round_up(block->end, SPAN); at += PANEL) {
        const int16_t *keys[2], *wanted[2][2];
        UNROLL for (int side = 0; side < 2; side++) {
            const int page = (at + side * LANES) / PAGE;
            keys[side] = block->pages[page]->shorts + find_key((at + side * LANES) % PAGE, 0);
            wanted[side][0] = block->pages[page + SPAN / PAGE]->shorts;
            wanted[side][1] = block->pages[page]->shorts + values;
        }
        PairSums sums[QUERIES][2] = {0};
        int pair = 0;
        _Pragma("GCC unroll 2") do {
            /* Pages are scattered, so the CPU cannot guess the next keys or these keys' values. */
            UNROLL for (int side = 0; side < SPAN / PAGE; side++) {
                __builtin_prefetch(wanted[side][0] + pair * LINE_SHORTS, 0, 2);
                __builtin_prefetch(wanted[side][1] + pair * LINE_SHORTS, 0, 2);
            }
            add_pairs(sums, tile->numbers + pair * QUERIES, sizeof(Lane), load_ints(keys[0] + pair * 2 * PAGE),
                      load_ints(keys[1] + pair * 2 * PAGE), count);
        } while (++pair < pairs);
        EACH_QUERY UNROLL for (int side = 0; side < 2; side++) {
            const Floats scales = load(block->key_scales + at + side * LANES) * tile->scales[query];
            store(block->scores[query] + at + side * LANES, to_floats(pair_totals(sums[query][side])) * scales);
        }
    }
}

typedef struct {
    _Alignas(CACHE_LINE) int16_t shorts[QUERIES][BLOCK];
    float scales[QUERIES];
} Weights;

static void round_weights(Block *block, int count, Weights *weights) {
    const int from = block->begin / SPAN * SPAN, to = round_up(block->end, SPAN);
    for (int query = 0; query < count; query++) {
        float *scores = block->scores[query];
        Floats sums = splat(0);
        for (int at = from; at < to; at += LANES) {
            /* A later row that has overflowed must not spoil this one. */
            const Floats weight = load(scores + at);
            const Floats scaled = where(weight == 0, splat(0), weight * load(block->value_scales + at));
            store(scores + at, scaled);
            sums += scaled;
        }
        weights->scales[query] = lane_sum(sums) / WEIGHT_LENGTH;
    }
    for (int query = 0; query < count; query++)
        weights->scales[query] =
            round_group(block->scores[query] + from, to - from, weights->scales[query], weights->shorts[query] + from);
}

/* Add PANEL dimensions of the weighted values. */
INLINE void mix(const Block *block, Tile *tile, const Weights *weights, int dim, const int count) {
    const int padded = block->padded, end = block->end;
    PairSums sums[QUERIES][2] = {0};
    int at = block->begin / PAGE * PAGE;
    do {
        const int16_t *values = block->pages[at / PAGE]->shorts + find_value(0, dim, padded);
        UNROLL for (int token = 0; token < PAGE; token += 2, values += 2 * padded)
            add_pairs(sums, weights->shorts[0] + at + token, sizeof *weights->shorts, load_ints(values),
                      load_ints(values + 2 * LANES), count);
    } while ((at += PAGE) < end);
    EACH_QUERY UNROLL for (int side = 0; side < 2; side++) {
        float *mixed = mixed_of(tile, query, padded) + dim + side * LANES;
        store(mixed, fused(to_floats(pair_totals(sums[query][side])), splat(weights->scales[query]), load(mixed)));
    }
}

/* One copy of the loops for each count, so that their sums live in registers. */
#define WITH_COUNT(tile) UNROLL for (int count = 1; count <= QUERIES; count++) if (count == (tile)->count)

void block_score(Block *block, const Tile *tile) { WITH_COUNT(tile) score(block, tile, count); }

void block_mix(Block *block, Tile *tile) {
    Weights weights;
    round_weights(block, tile->count, &weights);
    WITH_COUNT(tile) for (int dim = 0; dim < block->head_size; dim += PANEL) mix(block, tile, &weights, dim, count);
}
#endif
