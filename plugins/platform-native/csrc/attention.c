/* The softmax is taken online, block by block, so a long context is read once for each run of queries.
 *
 * Blocks lie at absolute positions, every sum runs over them in order, and hidden positions add exact
 * zeros. So a query's result does not depend on the tile that it is in.
 */
#include "attention.h"
#include "block.h"
#include "shorts.h"

enum { HEADROOM = 12 }; /* A score may pass its query's reference by this much, in bits. */

INLINE size_t tile_bytes(const Layer *layer) {
    return sizeof(Tile) + 2 * QUERIES * round_up(layer->head_size, CHUNK) * sizeof(float);
}

size_t attention_bytes(const Layer *layer) { return RUN / QUERIES * tile_bytes(layer) + block_bytes(layer); }

void cache_token(const Model *model, const Layer *layer, int slot, const float *keys) {
    const int size = layer->head_size, padded = round_up(size, CHUNK), token = slot % PAGE;
    float key[padded], value[padded];
    int16_t integers[padded];
    memset(key, 0, sizeof key), memset(value, 0, sizeof value);
    for (int head = 0; head < layer->kv_heads; head++) {
        Page *page = find_page(model, slot / PAGE, layer, head);
        memcpy(key, keys + head * size, size * sizeof(float));
        page->key_scales[token] = round_group(key, padded, length_of(key, padded) / WEIGHT_LENGTH, integers);
        for (int dim = 0; dim < padded; dim += 2)
            memcpy(page->shorts + find_key(token, dim), integers + dim, 2 * sizeof(int16_t));
        memcpy(value, keys + (layer->kv_heads + head) * size, size * sizeof(float));
        page->value_scales[token] = round_group(value, padded, activation_scale_16(value, padded), integers);
        for (int dim = 0; dim < padded; dim++)
            page->shorts[find_value(token, dim, padded)] = integers[dim];
    }
}

/* Turn one query's scores into weights, which are zero outside its window. */
INLINE void soften(Block *block, Tile *tile, int query, int window) {
    const int from = block->begin / SPAN * SPAN, to = round_up(block->end, SPAN);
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

static void gather_scales(Block *block) {
    for (int at = 0; at < BLOCK; at += LANES) {
        const Page *page = block->pages[at / PAGE];
        const Ints positions = block->base + at + lane_numbers();
        const Ints seen = (positions >= block->first) & (positions <= block->last);
        store(block->key_scales + at, where(seen, load(page->key_scales + at % PAGE), splat(0)));
        store(block->value_scales + at, where(seen, load(page->value_scales + at % PAGE), splat(0)));
    }
}

static void attend_block(Block *block, Tile *tile, int window) {
    block->begin = MAX(0, tile->positions[0] + 1 - window - block->base);
    block->end = MIN(BLOCK, tile->positions[tile->count - 1] + 1 - block->base);
    if (block->begin >= block->end)
        return;
    block_score(block, tile);
    for (int query = 0; query < tile->count; query++)
        soften(block, tile, query, window);
    block_mix(block, tile);
}

typedef struct {
    size_t row;
    int column;
} Place;

INLINE Place find_query(const Layer *layer, const QueryRun *run, int query) {
    const int sharing = layer->heads / layer->kv_heads, index = run->first + query;
    return (Place){index / sharing, (run->kv_head * sharing + index % sharing) * layer->head_size};
}

/* A thread's block follows its tiles. */
INLINE void *find_tile(const Attention *attention, int query) {
    uint8_t *own = (uint8_t *)attention->tiles + pool_thread() * attention_bytes(attention->layer);
    return own + query / QUERIES * tile_bytes(attention->layer);
}

static void attend_run(const void *job, int index) {
    const Attention *attention = job;
    const QueryRun *run = &attention->runs[index];
    const Model *model = attention->model;
    const Step *step = attention->step;
    const Layer *layer = attention->layer;
    const int size = layer->head_size, padded = round_up(size, CHUNK);
    Block *block = find_tile(attention, RUN);
    block->head_size = size, block->padded = padded, block->terms = layer->qkv.format == BYTES ? 1 : 2;
    float scaled[padded];
    memset(scaled, 0, sizeof scaled);
    for (int query = 0; query < run->count; query++) {
        const Place place = find_query(layer, run, query);
        const size_t token = attention->rows[place.row];
        const float *given = attention->qkv + place.row * layer->qkv.outputs + place.column;
        for (int dim = 0; dim < size; dim++)
            scaled[dim] = given[dim] * (layer->attention_scale * LOG2_E);
        Tile *tile = find_tile(attention, query);
        const int own = query % QUERIES;
        tile_set_query(block, tile, own, scaled);
        memset(mixed_of(tile, own, padded), 0, padded * sizeof(float));
        tile->totals[own] = splat(0);
        tile->references[own] = -1e30f;
        tile->positions[own] = block->last = step->positions[token];
        tile->count = own + 1;
    }

    const int32_t *table = step->page_tables + (size_t)run->sequence * step->table_width;
    const Tile *earliest = find_tile(attention, 0);
    block->first = MAX(0, earliest->positions[0] + 1 - layer->window);
    for (block->base = block->first / BLOCK * BLOCK; block->base <= block->last; block->base += BLOCK) {
        for (int page = 0; page < BLOCK_PAGES; page++) {
            const int own = table[MIN(block->base / PAGE + page, block->last / PAGE)];
            block->pages[page] = find_page(model, own, layer, run->kv_head);
        }
        gather_scales(block);
        block_open(block);
        for (int query = 0; query < run->count; query += QUERIES)
            attend_block(block, find_tile(attention, query), layer->window);
    }

    for (int query = 0; query < run->count; query++) {
        const Place place = find_query(layer, run, query);
        Tile *tile = find_tile(attention, query);
        const float *mixed = mixed_of(tile, query % QUERIES, padded);
        const float share = 1 / lane_sum(tile->totals[query % QUERIES]);
        for (int dim = 0; dim < size; dim++)
            attention->result[place.row * layer->output.inputs + place.column + dim] = mixed[dim] * share;
    }
}

void attend(Pool *pool, const Attention *attention) {
    const Layer *layer = attention->layer;
    const int sharing = layer->heads / layer->kv_heads;
    int runs = 0;
    for (int sequence = 0, row = 0; row < attention->row_count; sequence++) {
        const int begin = row * sharing;
        while (row < attention->row_count &&
               attention->rows[row] < attention->step->query_offsets[sequence + 1])
            row++;
        const int end = row * sharing;
        for (int kv_head = 0; kv_head < layer->kv_heads; kv_head++)
            for (int first = begin; first < end; first += RUN)
                attention->runs[runs++] = (QueryRun){sequence, kv_head, first, MIN(RUN, end - first)};
    }
    pool_run(pool, attend_run, attention, runs);
}
