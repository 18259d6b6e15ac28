/* The forward pass of a dense decoder, from tokens to final hidden states. */
#include <string.h>

#include "attention.h"

enum { ROWS_PER_TASK = 8 };

typedef struct {
    Pool *pool;
    const Model *model;
    Step step;
    int layer;
    Rows rows; /* The input of the next product. Its count is that of the rows still being computed. */
    float *state, *qkv, *attended, *gated; /* [row][the padded width of each] */
    float *addend;                         /* Like `state`: a result that is normalised before it is added. */
    const float *addend_norm;
    float *rotations;   /* [token][rotation][cosines, sines] */
    int32_t *every_row; /* 0, 1, 2... */
    QueryRun *runs;
    void *tiles;
} Decoder;

typedef void RowWork(const Decoder *decoder, int row);

typedef struct {
    const Decoder *decoder;
    RowWork *work;
} RowJob;

static void row_task(const void *job, int index) {
    const RowJob *rows = job;
    const int end = MIN((index + 1) * ROWS_PER_TASK, rows->decoder->rows.count);
    for (int row = index * ROWS_PER_TASK; row < end; row++)
        rows->work(rows->decoder, row);
}

static void each_row(const Decoder *decoder, RowWork *work) {
    pool_run(decoder->pool, row_task, &(RowJob){decoder, work}, ceil_div(decoder->rows.count, ROWS_PER_TASK));
}

INLINE const Layer *current_layer(const Decoder *decoder) { return &decoder->model->layers[decoder->layer]; }
INLINE int state_width(const Decoder *decoder) { return decoder->model->embedding.inputs; }
INLINE float *state_of(const Decoder *decoder, int row) {
    return decoder->state + (size_t)row * state_width(decoder);
}

static void rms_norm(const float *values, const float *weights, int size, float eps, float *result) {
    Floats squares = splat(0);
    int index = 0;
    for (; index + LANES <= size; index += LANES)
        squares = fused(load(values + index), load(values + index), squares);
    float sum = lane_sum(squares);
    for (; index < size; index++)
        sum += values[index] * values[index];
    const float factor = 1 / sqrtf(sum / size + eps);
    for (index = 0; index < size; index++)
        result[index] = values[index] * factor * weights[index];
}

static void norm_state(const Decoder *decoder, int row, const float *weights, float *result) {
    const Model *model = decoder->model;
    rms_norm(state_of(decoder, row), weights, model->hidden_size, model->norm_eps, result);
    memset(result + model->hidden_size, 0, (state_width(decoder) - model->hidden_size) * sizeof(float));
}

static void feed_state(const Decoder *decoder, int row, const float *weights) {
    float normed[state_width(decoder)];
    norm_state(decoder, row, weights, normed);
    rows_set(&decoder->rows, row, normed, state_width(decoder));
}

static void feed_qkv(const Decoder *decoder, int row) {
    feed_state(decoder, row, current_layer(decoder)->attention_norm);
}

static void feed_gate_up(const Decoder *decoder, int row) {
    feed_state(decoder, row, current_layer(decoder)->mlp_norm);
}

static void feed_output(const Decoder *decoder, int row) {
    const int width = current_layer(decoder)->output.inputs;
    rows_set(&decoder->rows, row, decoder->attended + (size_t)row * width, width);
}

static void feed_down(const Decoder *decoder, int row) {
    const int width = current_layer(decoder)->down.inputs;
    rows_set(&decoder->rows, row, decoder->gated + (size_t)row * width, width);
}

INLINE float *rotation_of(const Decoder *decoder, int row, int rotation) {
    return decoder->rotations + ((size_t)row * decoder->model->rotation_count + rotation) * decoder->model->head_size;
}

static void embed(const Decoder *decoder, int row) {
    const Model *model = decoder->model;
    matrix_unpack(&model->embedding, decoder->step.tokens[row], state_of(decoder, row));
    for (int index = 0; index < model->hidden_size; index++)
        state_of(decoder, row)[index] *= model->embedding_scale;
    if (decoder->step.embeddings && decoder->step.embeddings[row])
        memcpy(state_of(decoder, row), decoder->step.embeddings[row], model->hidden_size * sizeof(float));
    const int half = model->head_size / 2;
    for (int rotation = 0; rotation < model->rotation_count; rotation++) {
        const float *frequencies = model->rotations + rotation * model->head_size, *scales = frequencies + half;
        float *cosines = rotation_of(decoder, row, rotation), *sines = cosines + half;
        for (int dim = 0; dim < half; dim++) {
            const float angle = (float)decoder->step.positions[row] * frequencies[dim];
            cosines[dim] = cosf(angle) * scales[dim];
            sines[dim] = sinf(angle) * scales[dim];
        }
    }
}

static void rotate(float *restrict low, float *restrict high, const float *rotation, int half) {
    for (int dim = 0; dim < half; dim++) {
        const float x = low[dim], y = high[dim], cosine = rotation[dim], sine = rotation[half + dim];
        low[dim] = x * cosine - y * sine;
        high[dim] = y * cosine + x * sine;
    }
}

static void rotate_and_cache(const Decoder *decoder, int row) {
    const Model *model = decoder->model;
    const Layer *layer = current_layer(decoder);
    const int size = model->head_size;
    float *qkv = decoder->qkv + (size_t)row * layer->qkv.outputs;
    for (int index = 0; index < model->heads + model->kv_heads; index++) {
        float *head = qkv + index * size;
        if (layer->q_norm)
            rms_norm(head, index < model->heads ? layer->q_norm : layer->k_norm, size, model->norm_eps, head);
        rotate(head, head + size / 2, rotation_of(decoder, row, layer->rotation), size / 2);
    }
    cache_token(model, decoder->layer, decoder->step.slots[row], qkv + model->heads * size);
}

static void emit(const Decoder *decoder, int row) {
    norm_state(decoder, row, decoder->model->norm, decoder->step.hidden + (size_t)row * state_width(decoder));
}

static void project(Decoder *decoder, RowWork *feed, const Matrix *matrix, Merge merge, float *result) {
    decoder->rows.format = matrix->format;
    each_row(decoder, feed);
    multiply(decoder->pool, matrix, &decoder->rows, merge, result);
}

static void add_normed(const Decoder *decoder, int row) {
    const int size = decoder->model->hidden_size;
    float *addend = decoder->addend + (size_t)row * state_width(decoder), *state = state_of(decoder, row);
    rms_norm(addend, decoder->addend_norm, size, decoder->model->norm_eps, addend);
    for (int index = 0; index < size; index++)
        state[index] += addend[index];
}

static void add_product(Decoder *decoder, RowWork *feed, const Matrix *matrix, const float *norm) {
    project(decoder, feed, matrix, norm ? REPLACE : ADD, norm ? decoder->addend : decoder->state);
    if ((decoder->addend_norm = norm))
        each_row(decoder, add_normed);
}

static void keep_logit_rows(Decoder *decoder) {
    decoder->rows.count = decoder->step.logit_count;
    for (int row = 0; row < decoder->rows.count; row++)
        memmove(state_of(decoder, row), state_of(decoder, decoder->step.logit_rows[row]),
                state_width(decoder) * sizeof(float));
}

static void run_layer(Decoder *decoder) {
    const Layer *layer = current_layer(decoder);
    project(decoder, feed_qkv, &layer->qkv, REPLACE, decoder->qkv);
    each_row(decoder, rotate_and_cache);

    /* Once the last layer's keys and values are cached, nothing more is wanted of the other rows. */
    const int32_t *rows = decoder->every_row;
    if (decoder->layer == decoder->model->layer_count - 1) {
        keep_logit_rows(decoder);
        rows = decoder->step.logit_rows;
        if (!decoder->rows.count)
            return;
    }
    attend(decoder->pool, &(Attention){
                              .model = decoder->model,
                              .step = &decoder->step,
                              .layer = decoder->layer,
                              .rows = rows,
                              .row_count = decoder->rows.count,
                              .qkv = decoder->qkv,
                              .result = decoder->attended,
                              .runs = decoder->runs,
                              .tiles = decoder->tiles,
                          });
    add_product(decoder, feed_output, &layer->output, layer->output_norm);
    project(decoder, feed_gate_up, &layer->gate_up, decoder->model->gelu ? GEGLU : SWIGLU, decoder->gated);
    add_product(decoder, feed_down, &layer->down, layer->down_norm);
}

static void forward(void *argument) {
    Decoder *decoder = argument;
    decoder->rows.count = decoder->step.token_count;
    each_row(decoder, embed);
    for (decoder->layer = 0; decoder->layer < decoder->model->layer_count; decoder->layer++)
        run_layer(decoder);
    each_row(decoder, emit);
}

/* Begin a step. Its arrays must stay as they are until `pool_finish` returns. */
EXPORT void decoder_start(Decoder *decoder, const Step *step) {
    decoder->step = *step;
    pool_start(decoder->pool, forward, decoder);
}

/* Take `bytes` from `memory` at `*used`, on a cache line. With no memory yet, only count them. */
static void *take(uint8_t *memory, size_t *used, size_t bytes) {
    void *taken = memory ? memory + *used : NULL;
    *used += (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return taken;
}

static size_t lay_out(Decoder *decoder, uint8_t *memory) {
    const Model *model = decoder->model;
    const Layer *layer = model->layers;
    const size_t rows = model->max_tokens, column = rows * sizeof(float);
    const int groups = ceil_div(MAX(layer->qkv.inputs, MAX(layer->output.inputs, layer->down.inputs)), GROUP);
    size_t used = 0;
    decoder->rows.groups = take(memory, &used, rows * groups * sizeof(ShortGroup));
    decoder->rows.scales = take(memory, &used, column * groups);
    decoder->state = take(memory, &used, column * layer->qkv.inputs);
    decoder->qkv = take(memory, &used, column * layer->qkv.outputs);
    decoder->attended = take(memory, &used, column * layer->output.inputs);
    decoder->gated = take(memory, &used, column * layer->down.inputs);
    decoder->rotations = take(memory, &used, column * model->head_size * model->rotation_count);
    decoder->addend = take(memory, &used, layer->output_norm ? column * layer->qkv.inputs : 0);
    decoder->every_row = take(memory, &used, rows * sizeof(int32_t));
    decoder->runs = take(memory, &used, rows * model->heads * sizeof(QueryRun));
    decoder->tiles = take(memory, &used, pool_threads(decoder->pool) * attention_bytes(model));
    return used;
}

EXPORT size_t decoder_bytes(Pool *pool, const Model *model) {
    return round_up(sizeof(Decoder), CACHE_LINE) + lay_out(&(Decoder){.pool = pool, .model = model}, NULL);
}

/* Set a decoder up in `decoder_bytes` of zeros. Padding is never written, so it stays zero. */
EXPORT void decoder_init(Decoder *decoder, Pool *pool, const Model *model) {
    *decoder = (Decoder){.pool = pool, .model = model};
    lay_out(decoder, (uint8_t *)decoder + round_up(sizeof(Decoder), CACHE_LINE));
    for (int row = 0; row < model->max_tokens; row++)
        decoder->every_row[row] = row;
}
