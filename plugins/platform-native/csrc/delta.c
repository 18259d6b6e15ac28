/* The gated delta rule, in strides that lie at absolute positions.
 *
 * Within a stride the state S stays as it was before it. With d(t, j) as the decay from after token j to after
 * token t, and d(t) as that from the stride's start:
 *
 *     update[t] = beta[t] * (value[t] - d(t) key[t] S - sum over j < t of d(t, j) (key[t] . key[j]) update[j])
 *     output[t] = d(t) query[t] S + sum over j <= t of d(t, j) (query[t] . key[j]) update[j]
 *
 * A whole stride then gives the next state, d(last) S + sum over j of d(last, j) outer(key[j], update[j]). So the
 * work is matrix products, decoding seldom writes a state, and a token's result depends on no later one.
 */
#include "elementwise.h"
#include "recurrent.h"

/* A state is [slice][key dimension][SLICE]. The values' dimensions are independent, and a slice stays in cache. */
enum { VECTORS = LANES == 8 ? 2 : 4, SLICE = VECTORS * LANES, HEIGHT = 4 };

typedef float SliceRow[SLICE];

#define EACH_VECTOR UNROLL for (int vector = 0; vector < VECTORS; vector++)
#define EACH_ROW_VECTOR UNROLL for (int row = 0; row < HEIGHT; row++) EACH_VECTOR

INLINE int keys_width(const Layer *layer) { return round_up(layer->head_size, CHUNK); }
INLINE int values_width(const Layer *layer) { return round_up(layer->value_size, MAX(SLICE, (int)CHUNK)); }
INLINE size_t matrix_size(const Layer *layer) { return (size_t)keys_width(layer) * values_width(layer); }

size_t delta_matrices_size(const Layer *layer) { return layer->heads * matrix_size(layer); }

/* A state, and a stride's keys, queries and values. */
size_t delta_bytes(const Layer *layer) {
    return (matrix_size(layer) + STRIDE * (2 * keys_width(layer) + values_width(layer))) * sizeof(float);
}

/* A head's columns among a token's inputs. */
typedef struct {
    int query, key, value, gate;
} HeadColumns;

static HeadColumns columns_of(const Layer *layer, int head) {
    const int key_head = layer->tiled ? head % layer->kv_heads : head / (layer->heads / layer->kv_heads);
    const int keys = layer->kv_heads * layer->head_size, key = key_head * layer->head_size;
    const int value = head * layer->value_size;
    return (HeadColumns){key, keys + key, 2 * keys + value, layer->channels + value};
}

typedef struct {
    const History *history;
    const Layer *layer;
    int head;
    HeadColumns columns;
    int first, fetched;      /* Its first token in the history, and the first whose inputs are not on their way. */
    int count, first_output; /* Of its tokens. Those before the first output are replayed. */
    int keys_width, values_width;
    /* [count] keys, and the queries from `first_output` on. After room for all, values, which outputs replace. */
    float *keys;
    float betas[STRIDE], decays[STRIDE];
    float last_decays[STRIDE]; /* d(count - 1, j) */
    float key_weights[STRIDE][STRIDE], query_weights[STRIDE][STRIDE];
} Stride;

INLINE float *key_of(const Stride *stride, int token) { return stride->keys + token * stride->keys_width; }
INLINE int query_row(const Stride *stride, int token) { return stride->count + token - stride->first_output; }
INLINE float *value_of(const Stride *stride, int token) {
    return key_of(stride, 2 * STRIDE) + token * stride->values_width;
}

/* A head has a short piece of each token's inputs, so the CPU cannot guess the next. */
static void fetch_token(Stride *stride) {
    if (stride->fetched == stride->history->count)
        return;
    const float *inputs = inputs_of(stride->history, stride->fetched);
    const bool has_output = stride->fetched++ >= stride->history->replay_count;
    const HeadColumns at = stride->columns;
    for (int dim = 0; dim < stride->layer->head_size; dim += CACHE_LINE / sizeof(float)) {
        __builtin_prefetch(inputs + at.key + dim, 0, 2), __builtin_prefetch(inputs + at.value + dim, 0, 2);
        if (has_output)
            __builtin_prefetch(inputs + at.query + dim, 0, 2), __builtin_prefetch(inputs + at.gate + dim, 0, 2);
    }
}

static void convolve_head(const Stride *stride, int token, int column, int size, float *result, int width) {
    convolve(stride->history, stride->first + token, column, size, result);
    for (int dim = size; dim < width; dim++)
        result[dim] = 0;
    for (int dim = 0; dim < width; dim += LANES)
        store(result + dim, activate(load(result + dim), SILU));
}

static void read_tokens(Stride *stride) {
    const int size = stride->layer->head_size, value_size = stride->layer->value_size, width = stride->keys_width;
    const HeadColumns at = stride->columns;
    while (stride->fetched < stride->first + stride->count)
        fetch_token(stride);
    for (int token = 0; token < stride->count; token++) {
        convolve_head(stride, token, at.key, size, key_of(stride, token), width);
        convolve_head(stride, token, at.value, value_size, value_of(stride, token), stride->values_width);
        if (token >= stride->first_output)
            convolve_head(stride, token, at.query, size, key_of(stride, query_row(stride, token)), width);
    }
    for (int row = 0; row < query_row(stride, stride->count); row++) {
        float *vector = key_of(stride, row);
        const float length = row < stride->count ? 1 : 1 / sqrtf(size);
        scale_by(length / sqrtf(dot(vector, vector, width) + 1e-6f), vector, width);
    }
}

static void weigh_tokens(Stride *stride) {
    const Layer *layer = stride->layer;
    const int head = stride->head;
    float exponents[STRIDE] = {0}, total = 0; /* Of the decays, in bits. */
    for (int token = 0; token < stride->count; token++) {
        const float *gates = gates_of(stride->history, stride->first + token);
        const float a = gates[layer->heads + head] + layer->decay_shift[head];
        const float exponent = layer->decay_rate[head] * (a > 20 ? a : log1pf(expf(a))) * LOG2_E;
        stride->betas[token] = 1 / (1 + expf(-gates[head]));
        stride->decays[token] = power_of_two(splat(total += exponent))[0];
        for (int other = 0; other < STRIDE; other += LANES) {
            const Ints earlier = other + lane_numbers() < token;
            store(exponents + other, where(earlier, load(exponents + other) + exponent, splat(0)));
            store(stride->last_decays + other, power_of_two(load(exponents + other)));
        }
        const float *key = key_of(stride, token), *query = key_of(stride, query_row(stride, token));
        for (int other = 0; other < token; other++)
            stride->key_weights[token][other] =
                -stride->last_decays[other] * dot(key, key_of(stride, other), stride->keys_width);
        for (int other = 0; token >= stride->first_output && other <= token; other++)
            stride->query_weights[token][other] =
                stride->last_decays[other] * dot(query, key_of(stride, other), stride->keys_width);
    }
}

/* Add HEIGHT rows of a product. Row r's factor for right[i] is left[r * across + i * along]. */
INLINE void add_rows(Floats sums[][VECTORS], const float *left, int across, int along, const SliceRow *right,
                     int depth) {
    do {
        EACH_ROW_VECTOR {
            sums[row][vector] = fused(splat(left[row * across]), load(*right + vector * LANES), sums[row][vector]);
        }
        left += along, right++;
    } while (--depth);
}

INLINE void add_weighted(Floats sums[VECTORS], const float *weights, const SliceRow *updates, int count) {
    for (int other = 0; other < count; other++)
        EACH_VECTOR sums[vector] = fused(splat(weights[other]), load(updates[other] + vector * LANES), sums[vector]);
}

/* Turn one slice of the values into outputs. Unless `next` is NULL, write that slice of the next state. */
static void advance_slice(Stride *stride, int column, const SliceRow *state, SliceRow *next) {
    _Alignas(CACHE_LINE) SliceRow recalled[2 * STRIDE], updates[STRIDE];
    const int width = stride->keys_width;
    for (int first = 0; first < query_row(stride, stride->count); first += HEIGHT) {
        if (stride->fetched < stride->first + 2 * STRIDE)
            fetch_token(stride);
        Floats sums[HEIGHT][VECTORS] = {0};
        add_rows(sums, key_of(stride, first), width, 1, state, width);
        EACH_ROW_VECTOR store(recalled[first + row] + vector * LANES, sums[row][vector]);
    }
    for (int token = 0; token < stride->count; token++) {
        float *values = value_of(stride, token) + column;
        const float decay = stride->decays[token];
        Floats sums[VECTORS];
        EACH_VECTOR sums[vector] = load(values + vector * LANES) - decay * load(recalled[token] + vector * LANES);
        add_weighted(sums, stride->key_weights[token], updates, token);
        EACH_VECTOR store(updates[token] + vector * LANES, sums[vector] * stride->betas[token]);
        if (token < stride->first_output)
            continue;
        EACH_VECTOR sums[vector] = decay * load(recalled[query_row(stride, token)] + vector * LANES);
        add_weighted(sums, stride->query_weights[token], updates, token + 1);
        EACH_VECTOR store(values + vector * LANES, sums[vector]);
    }
    if (!next)
        return;
    for (int token = 0; token < STRIDE; token++)
        scale_by(stride->last_decays[token], updates[token], SLICE);
    for (int first = 0; first < width; first += HEIGHT) {
        Floats sums[HEIGHT][VECTORS];
        EACH_ROW_VECTOR sums[row][vector] = stride->decays[STRIDE - 1] * load(state[first + row] + vector * LANES);
        add_rows(sums, stride->keys + first, 1, width, updates, STRIDE);
        EACH_ROW_VECTOR store(next[first + row] + vector * LANES, sums[row][vector]);
    }
}

static void write_outputs(const Stride *stride) {
    const History *history = stride->history;
    const Layer *layer = stride->layer;
    const int size = layer->value_size;
    for (int token = stride->first_output; token < stride->count; token++) {
        float *result = result_of(history, stride->first + token) + stride->head * size;
        rms_norm(value_of(stride, token), layer->delta_norm, size, history->recurrence->model->norm_eps, result);
        apply_gates(inputs_of(history, stride->first + token) + stride->columns.gate, SILU, result, size);
    }
}

static void run_head(const void *job, int index) {
    const Recurrence *recurrence = job;
    const Layer *layer = recurrence->layer;
    const History history = history_of(recurrence, index % recurrence->step->sequence_count);
    const int head = index / recurrence->step->sequence_count;
    const size_t size = matrix_size(layer), place = tail_size(layer) + head * size;
    float *own = (float *)((uint8_t *)recurrence->scratch + pool_thread() * delta_bytes(layer));
    const float *state = history.source ? history.source + place : memset(own, 0, size * sizeof(float));
    Stride stride = {&history, layer, head, columns_of(layer, head), .keys = own + size,
                     .keys_width = keys_width(layer), .values_width = values_width(layer)};

    for (; stride.first < history.count; stride.first += STRIDE) {
        stride.count = MIN(STRIDE, history.count - stride.first);
        stride.first_output = MIN(stride.count, MAX(0, history.replay_count - stride.first));
        read_tokens(&stride);
        weigh_tokens(&stride);
        const int end = stride.first + STRIDE;
        float *next = end == history.save_after ? history.target + place : end < history.count ? own : NULL;
        for (int column = 0; column < layer->value_size; column += SLICE) {
            const size_t slice = (size_t)column * stride.keys_width;
            advance_slice(&stride, column, (const SliceRow *)(state + slice), next ? (SliceRow *)(next + slice) : NULL);
        }
        write_outputs(&stride);
        state = next;
    }
}

/* A thread's run of tasks has whole heads, so it has its share of a long sequence among short ones. */
void run_delta_rule(Pool *pool, const Recurrence *recurrence) {
    pool_run(pool, run_head, recurrence, recurrence->step->sequence_count * recurrence->layer->heads);
}
