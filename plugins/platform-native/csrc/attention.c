/* Every sum runs over absolute positions in order, and hidden positions add exact zeros,
 * so a query's result does not depend on the tile that it is in. */
#include "attention.h"

#include <string.h>

enum { LINE_HALVES = 32 };

/* A QueryTile, resolved. */
typedef struct {
    const float *queries[TILE];
    float *results[TILE];
    float *scores[TILE];  /* From position `base`. */
    float shares[TILE];   /* One over the sum of a query's scores. */
    int base, begin, end; /* Between them the queries see begin..end-1. `base` is `begin` rounded down. */
    int head_size;
    const int32_t *page_table;
    const Half *first_keys;
    size_t page_stride;
} View;

void cache_token(const Model *model, int layer, int slot, const float *keys) {
    const int size = model->head_size, padded = round_up(size, PANEL);
    float floats[padded];
    Half halves[padded];
    memset(floats, 0, sizeof floats);
    for (int head = 0; head < 2 * model->kv_heads; head++) {
        memcpy(floats, keys + head * size, size * sizeof(float));
        for (int dim = 0; dim < padded; dim += LANES)
            store_halves(halves + dim, load(floats + dim));
        Half *page = find_keys(model, slot / PAGE, layer, head % model->kv_heads);
        if (head < model->kv_heads)
            for (int dim = 0; dim < size; dim++)
                page[dim * PAGE + slot % PAGE] = halves[dim];
        else
            memcpy(page + page_halves(model) + slot % PAGE * padded, halves, sizeof halves);
    }
}

/* The keys of the page that holds `position`, or of the last page if it is past the end. */
INLINE const Half *keys_at(const View *view, int position) {
    return view->first_keys + view->page_table[MIN(position, view->end - 1) / PAGE] * view->page_stride;
}

INLINE void score(const View *view, const int count) {
    const int values = PAGE * round_up(view->head_size, PANEL);
    for (int position = view->base; position < view->end; position += PANEL) {
        const Half *keys[2], *next[2];
        UNROLL for (int side = 0; side < 2; side++) {
            keys[side] = keys_at(view, position + side * LANES) + side * LANES % PAGE;
            next[side] = keys_at(view, position + side * LANES + PANEL);
        }
        Floats sums[TILE][2] = {0};
        for (int dim = 0; dim < view->head_size; dim++) {
            /* Pages are scattered, so the CPU cannot guess the next keys or these keys' values. */
            UNROLL for (int page = 0; page < PANEL / PAGE; page++)
                __builtin_prefetch((dim % 2 ? keys[page] + values : next[page]) + dim / 2 * LINE_HALVES);
            const Floats left = load_halves(keys[0] + dim * PAGE), right = load_halves(keys[1] + dim * PAGE);
            UNROLL for (int query = 0; query < count; query++) {
                const Floats factor = splat(view->queries[query][dim]);
                sums[query][0] = fused(factor, left, sums[query][0]);
                sums[query][1] = fused(factor, right, sums[query][1]);
            }
        }
        UNROLL for (int query = 0; query < count; query++) {
            store(view->scores[query] + position - view->base, sums[query][0]);
            store(view->scores[query] + position - view->base + LANES, sums[query][1]);
        }
    }
}

/* Turn scores into unnormalised weights, zero outside first..last, and return their sum. */
static float soften(float *scores, int count, int first, int last, float scale) {
    for (int index = 0; index < first; index++)
        scores[index] = -INFINITY;
    for (int index = last + 1; index < count; index++)
        scores[index] = -INFINITY;
    Floats peaks = splat(-INFINITY), sums = splat(0);
    for (int index = 0; index < count; index += LANES)
        peaks = larger(peaks, load(scores + index));
    const float peak = lane_max(peaks);
    for (int index = 0; index < count; index += LANES) {
        const Floats weights = exponential((load(scores + index) - peak) * scale);
        store(scores + index, weights);
        sums += weights;
    }
    return lane_sum(sums);
}

/* Mix PANEL dimensions of the values. */
INLINE void mix(const View *view, int dim, const int count) {
    const int padded = round_up(view->head_size, PANEL);
    Floats sums[TILE][2] = {0};
    for (int position = view->begin; position < view->end;) {
        const int stop = MIN(view->end, (position / PAGE + 1) * PAGE);
        const Half *values = keys_at(view, position) + (PAGE + position % PAGE) * padded + dim;
        for (; position < stop; position++, values += padded) {
            const Floats left = load_halves(values), right = load_halves(values + LANES);
            UNROLL for (int query = 0; query < count; query++) {
                const Floats weight = splat(view->scores[query][position - view->base]);
                sums[query][0] = fused(weight, left, sums[query][0]);
                sums[query][1] = fused(weight, right, sums[query][1]);
            }
        }
    }
    UNROLL for (int query = 0; query < count; query++) {
        float mixed[PANEL];
        store(mixed, sums[query][0] * view->shares[query]);
        store(mixed + LANES, sums[query][1] * view->shares[query]);
        if (dim + PANEL <= view->head_size)
            memcpy(view->results[query] + dim, mixed, sizeof mixed);
        else
            memcpy(view->results[query] + dim, mixed, (view->head_size - dim) * sizeof(float));
    }
}

INLINE void attend_queries(const Attention *attention, const QueryTile *tile, const int count) {
    const Model *model = attention->model;
    const Step *step = attention->step;
    const Layer *layer = &model->layers[attention->layer];
    const int sharing = model->heads / model->kv_heads;
    View view = {
        .head_size = model->head_size,
        .page_table = step->page_tables + (size_t)tile->sequence * step->table_width,
        .first_keys = find_keys(model, 0, attention->layer, tile->kv_head),
        .page_stride = find_keys(model, 1, 0, 0) - model->cache,
    };
    int positions[TILE];
    for (int query = 0; query < count; query++) {
        const size_t row = (tile->first + query) / sharing, token = attention->rows[row];
        const int column = (tile->kv_head * sharing + (tile->first + query) % sharing) * model->head_size;
        view.queries[query] = attention->qkv + token * layer->qkv.outputs + column;
        view.results[query] = attention->result + row * layer->output.inputs + column;
        positions[query] = step->positions[token];
    }
    view.begin = MAX(0, positions[0] + 1 - layer->window);
    view.base = view.begin / PANEL * PANEL;
    view.end = positions[count - 1] + 1;
    const int length = round_up(view.end - view.base, PANEL);
    for (int query = 0; query < count; query++)
        view.scores[query] = attention->scores + pool_thread() * score_floats(model) + query * length;

    score(&view, count);
    for (int query = 0; query < count; query++) {
        const int last = positions[query] - view.base, first = last + 1 - layer->window;
        view.shares[query] = 1 / soften(view.scores[query], length, first, last, model->attention_scale);
    }
    for (int dim = 0; dim < model->head_size; dim += PANEL)
        mix(&view, dim, count);
}

static void attend_tile(const void *job, int index) {
    const Attention *attention = job;
    const QueryTile *tile = &attention->tiles[index];
    /* One copy of the loops for each count, so that their sums live in registers. */
    UNROLL for (int count = 1; count <= TILE; count++) {
        if (count == tile->count)
            attend_queries(attention, tile, count);
    }
}

void attend(Pool *pool, const Attention *attention) {
    const Model *model = attention->model;
    const int sharing = model->heads / model->kv_heads;
    int tiles = 0;
    for (int sequence = 0, row = 0; row < attention->row_count; sequence++) {
        const int begin = row * sharing;
        while (row < attention->row_count &&
               attention->rows[row] < attention->step->query_offsets[sequence + 1])
            row++;
        const int end = row * sharing;
        for (int kv_head = 0; kv_head < model->kv_heads; kv_head++)
            for (int first = begin; first < end; first += TILE)
                attention->tiles[tiles++] = (QueryTile){sequence, kv_head, first, MIN(TILE, end - first)};
    }
    pool_run(pool, attend_tile, attention, tiles);
}
