/* The softmax is taken online, block by block, so a long context is read once for each run of queries.
 *
 * Blocks lie at absolute positions, every sum runs over them in order, and hidden positions add exact
 * zeros. So a query's result does not depend on the tile that it is in.
 */
#include "attention.h"

enum {
    BLOCK = 128,                        /* Positions. */
    QUERIES = REGISTERS > 16 ? 12 : 6, /* In a tile. Their sums fill the registers. */
    RUN = 48,                           /* Queries in a task. */
    HEADROOM = 12,                      /* A score may pass its query's reference by this much, in bits. */
    LINE_HALVES = 32,
};

typedef struct {
    Floats totals[QUERIES];    /* Of the weights so far, lane by lane. */
    float references[QUERIES]; /* A weight is 2^(score - reference). */
    int positions[QUERIES];
    int count;
    /* queries[padded][QUERIES], scaled, and then the weighted sums mixed[QUERIES][padded]. */
    _Alignas(CACHE_LINE) float numbers[];
} Tile;

/* One block, as one tile sees it. */
typedef struct {
    _Alignas(CACHE_LINE) float scores[QUERIES][BLOCK];
    int base, begin, end; /* The block's first position. Between them the queries see base + begin..end-1. */
    int head_size, padded;
    const Half *pages[BLOCK / PAGE + 2]; /* The keys. Past the sequence's end, its last page stands in. */
} Block;

INLINE size_t tile_bytes(const Model *model) {
    return sizeof(Tile) + 2 * QUERIES * round_up(model->head_size, CHUNK) * sizeof(float);
}

size_t attention_bytes(const Model *model) { return RUN / QUERIES * tile_bytes(model); }

INLINE float *mixed_of(Tile *tile, int query, int padded) { return tile->numbers + (QUERIES + query) * padded; }

void cache_token(const Model *model, int layer, int slot, const float *keys) {
    const int size = model->head_size, padded = round_up(size, CHUNK);
    float floats[padded];
    Half halves[padded];
    memset(floats, 0, sizeof floats);
    for (int head = 0; head < 2 * model->kv_heads; head++) {
        memcpy(floats, keys + head * size, size * sizeof(float));
        for (int dim = 0; dim < padded; dim += LANES)
            store_halves(halves + dim, within(load(floats + dim), 65504));
        Half *page = find_keys(model, slot / PAGE, layer, head % model->kv_heads);
        if (head < model->kv_heads)
            for (int dim = 0; dim < size; dim++)
                page[dim * PAGE + slot % PAGE] = halves[dim];
        else
            memcpy(page + page_halves(model) + slot % PAGE * padded, halves, sizeof halves);
    }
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

/* Turn one query's scores into weights, which are zero outside its window. */
INLINE void soften(Block *block, Tile *tile, int query, int window) {
    const int from = block->begin / PANEL * PANEL, to = round_up(block->end, PANEL);
    const int after = tile->positions[query] + 1 - block->base;
    float *scores = block->scores[query];
    for (int at = from; at < MIN(after - window, to); at++)
        scores[at] = -INFINITY;
    for (int at = MAX(after, from); at < to; at++)
        scores[at] = -INFINITY;

    Floats peaks = splat(-INFINITY);
    for (int at = from; at < to; at += LANES)
        peaks = larger(peaks, load(scores + at));
    if (any_greater(peaks, splat(tile->references[query] + HEADROOM))) {
        const float peak = lane_max(peaks);
        const Floats factor = power_of_two(splat(tile->references[query] - peak));
        float *mixed = mixed_of(tile, query, block->padded);
        for (int dim = 0; dim < block->padded; dim += LANES)
            store(mixed + dim, load(mixed + dim) * factor);
        tile->totals[query] *= factor;
        tile->references[query] = peak;
    }
    Floats totals = tile->totals[query];
    const Floats reference = splat(tile->references[query]);
    for (int at = from; at < to; at += LANES) {
        const Floats weights = power_of_two(load(scores + at) - reference);
        store(scores + at, weights);
        totals += weights;
    }
    tile->totals[query] = totals;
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

static void attend_block(Block *block, Tile *tile, int window) {
    block->begin = MAX(0, tile->positions[0] + 1 - window - block->base);
    block->end = MIN(BLOCK, tile->positions[tile->count - 1] + 1 - block->base);
    if (block->begin >= block->end)
        return;
    /* One copy of the loops for each count, so that their sums live in registers. */
    UNROLL for (int count = 1; count <= QUERIES; count++) {
        if (count == tile->count)
            score(block, tile, count);
    }
    for (int query = 0; query < tile->count; query++)
        soften(block, tile, query, window);
    UNROLL for (int count = 1; count <= QUERIES; count++) {
        if (count == tile->count)
            for (int dim = 0; dim < block->head_size; dim += PANEL)
                mix(block, tile, dim, count);
    }
}

typedef struct {
    size_t row;
    int column;
} Place;

INLINE Place find_query(const Model *model, const QueryRun *run, int query) {
    const int sharing = model->heads / model->kv_heads, index = run->first + query;
    return (Place){index / sharing, (run->kv_head * sharing + index % sharing) * model->head_size};
}

INLINE Tile *find_tile(const Attention *attention, int query) {
    const size_t index = pool_thread() * (RUN / QUERIES) + query / QUERIES;
    return (Tile *)((uint8_t *)attention->tiles + index * tile_bytes(attention->model));
}

static void attend_run(const void *job, int index) {
    const Attention *attention = job;
    const QueryRun *run = &attention->runs[index];
    const Model *model = attention->model;
    const Step *step = attention->step;
    const Layer *layer = &model->layers[attention->layer];
    const int size = model->head_size, padded = round_up(size, CHUNK);
    int last = 0;
    for (int query = 0; query < run->count; query++) {
        const Place place = find_query(model, run, query);
        const size_t token = attention->rows[place.row];
        const float *given = attention->qkv + token * layer->qkv.outputs + place.column;
        Tile *tile = find_tile(attention, query);
        const int own = query % QUERIES;
        for (int dim = 0; dim < size; dim++)
            tile->numbers[dim * QUERIES + own] = given[dim] * (model->attention_scale * LOG2_E);
        memset(mixed_of(tile, own, padded), 0, padded * sizeof(float));
        tile->totals[own] = splat(0);
        tile->references[own] = -1e30f;
        tile->positions[own] = last = step->positions[token];
        tile->count = own + 1;
    }

    const int32_t *table = step->page_tables + (size_t)run->sequence * step->table_width;
    const int first = MAX(0, find_tile(attention, 0)->positions[0] + 1 - layer->window);
    Block block;
    block.head_size = size, block.padded = padded;
    for (block.base = first / BLOCK * BLOCK; block.base <= last; block.base += BLOCK) {
        for (int page = 0; page < BLOCK / PAGE + 2; page++) {
            const int own = table[MIN(block.base / PAGE + page, last / PAGE)];
            block.pages[page] = find_keys(model, own, attention->layer, run->kv_head);
        }
        for (int query = 0; query < run->count; query += QUERIES)
            attend_block(&block, find_tile(attention, query), layer->window);
    }

    for (int query = 0; query < run->count; query++) {
        const Place place = find_query(model, run, query);
        Tile *tile = find_tile(attention, query);
        const float *mixed = mixed_of(tile, query % QUERIES, padded);
        const float share = 1 / lane_sum(tile->totals[query % QUERIES]);
        for (int dim = 0; dim < size; dim++)
            attention->result[place.row * layer->output.inputs + place.column + dim] = mixed[dim] * share;
    }
}

void attend(Pool *pool, const Attention *attention) {
    const Model *model = attention->model;
    const int sharing = model->heads / model->kv_heads;
    int runs = 0;
    for (int sequence = 0, row = 0; row < attention->row_count; sequence++) {
        const int begin = row * sharing;
        while (row < attention->row_count &&
               attention->rows[row] < attention->step->query_offsets[sequence + 1])
            row++;
        const int end = row * sharing;
        for (int kv_head = 0; kv_head < model->kv_heads; kv_head++)
            for (int first = begin; first < end; first += RUN)
                attention->runs[runs++] = (QueryRun){sequence, kv_head, first, MIN(RUN, end - first)};
    }
    pool_run(pool, attend_run, attention, runs);
}
