/* The forward pass, from tokens to final hidden states. */
#include "decoder.h"
#include "elementwise.h"
#include "recurrent.h"

enum { ROWS_PER_TASK = 8 };

typedef void RowWork(const Decoder *decoder, int row);

typedef struct {
    const Decoder *decoder;
    RowWork *work;
    int run; /* Rows in each task. */
} RowJob;

static void row_task(const void *job, int index) {
    const RowJob *rows = job;
    const int end = MIN((index + 1) * rows->run, rows->decoder->rows.count);
    for (int row = index * rows->run; row < end; row++)
        rows->work(rows->decoder, row);
}

static void each_row(const Decoder *decoder, RowWork *work) {
    const int run = MIN(ROWS_PER_TASK, decoder->rows.count / pool_threads(decoder->pool) + 1);
    pool_run(decoder->pool, row_task, &(RowJob){decoder, work, run}, ceil_div(decoder->rows.count, run));
}

INLINE int state_width(const Decoder *decoder) { return decoder->model->embedding.inputs; }
INLINE float *state_of(const Decoder *decoder, size_t row) { return decoder->state + row * state_width(decoder); }
INLINE float *qkv_of(const Decoder *decoder, size_t row) { return decoder->qkv + row * decoder->layer->qkv.outputs; }

INLINE float *cosines_of(const Decoder *decoder, size_t row) {
    return decoder->rotations + (size_t)decoder->tokens[row] * 2 * decoder->model->rotation_size;
}

INLINE float *layer_input_of(const Decoder *decoder, int row, int layer) {
    const Model *model = decoder->model;
    return decoder->layer_inputs + (size_t)decoder->tokens[row] * model->input_projection.outputs +
           layer * model->layer_input_size;
}

static void norm_state(const Decoder *decoder, int row, const float *weights, float *result) {
    const Model *model = decoder->model;
    rms_norm(state_of(decoder, row), weights, model->hidden_size, model->norm_eps, result);
    memset(result + model->hidden_size, 0, (state_width(decoder) - model->hidden_size) * sizeof(float));
}

static void feed_normed(const Decoder *decoder, int row, const float *weights) {
    float normed[state_width(decoder)];
    norm_state(decoder, row, weights, normed);
    rows_set(&decoder->rows, row, normed, state_width(decoder));
}

static void feed_qkv(const Decoder *decoder, int row) { feed_normed(decoder, row, decoder->layer->attention_norm); }
static void feed_gate_up(const Decoder *decoder, int row) { feed_normed(decoder, row, decoder->layer->mlp_norm); }

static void feed_state(const Decoder *decoder, int row) {
    rows_set(&decoder->rows, row, state_of(decoder, row), state_width(decoder));
}

static void feed_output(const Decoder *decoder, int row) {
    const Layer *layer = decoder->layer;
    const int width = layer->output.inputs;
    const int size = layer->mixer == SHORT_CONVOLUTION ? layer->channels : layer->heads * layer->value_size;
    float *mixed = decoder->mixed + (size_t)row * width;
    if (layer->output_gate)
        apply_gates(qkv_of(decoder, row) + size + 2 * layer->kv_heads * layer->head_size, SIGMOID, mixed, size);
    memset(mixed + size, 0, (width - size) * sizeof(float)); /* A wider layer may have written there. */
    rows_set(&decoder->rows, row, mixed, width);
}

static void feed_down(const Decoder *decoder, int row) {
    const int width = decoder->layer->down.inputs;
    rows_set(&decoder->rows, row, decoder->gated + (size_t)row * width, width);
}

static void feed_layer_input(const Decoder *decoder, int row) {
    const Model *model = decoder->model;
    const int width = decoder->layer->input_up.inputs, size = model->layer_input_size;
    float values[width];
    memcpy(values, layer_input_of(decoder, row, decoder->layer - model->layers), size * sizeof(float));
    memset(values + size, 0, (width - size) * sizeof(float));
    apply_gates(decoder->gated + (size_t)row * width, model->gelu ? GELU : SILU, values, size);
    rows_set(&decoder->rows, row, values, width);
}

static void embed(const Decoder *decoder, int row) {
    const Model *model = decoder->model;
    matrix_unpack(&model->embedding, decoder->step.tokens[row], state_of(decoder, row));
    scale_by(model->embedding_scale, state_of(decoder, row), model->hidden_size);
    if (decoder->step.embeddings && decoder->step.embeddings[row])
        memcpy(state_of(decoder, row), decoder->step.embeddings[row], model->hidden_size * sizeof(float));
    const float *frequencies = model->rotations, *scales = frequencies + model->rotation_size;
    float *cosines = cosines_of(decoder, row), *sines = cosines + model->rotation_size;
    for (int dim = 0; dim < model->rotation_size; dim++) {
        const float angle = (float)decoder->step.positions[row] * frequencies[dim];
        cosines[dim] = cosf(angle) * scales[dim];
        sines[dim] = sinf(angle) * scales[dim];
    }
}

/* Add the token's own embeddings to the projected ones. Scaling a norm's inputs is the same as scaling its eps. */
static void embed_layer_inputs(const Decoder *decoder, int row) {
    const Model *model = decoder->model;
    const int size = model->layer_input_size;
    const float scale = sqrtf(size);
    float embeddings[model->input_embedding.inputs];
    matrix_unpack(&model->input_embedding, decoder->step.tokens[row], embeddings);
    for (int layer = 0; layer < model->layer_count; layer++) {
        float *inputs = layer_input_of(decoder, row, layer);
        rms_norm(inputs, model->input_projection_norm, size, model->norm_eps * model->hidden_size, inputs);
        for (int dim = 0; dim < size; dim++)
            inputs[dim] = (inputs[dim] + embeddings[layer * size + dim] * scale) * sqrtf(0.5f);
    }
}

static void rotate(float *restrict low, float *restrict high, const float *cosines, const float *sines, int half) {
    for (int dim = 0; dim < half; dim++) {
        const float x = low[dim], y = high[dim];
        low[dim] = x * cosines[dim] - y * sines[dim];
        high[dim] = y * cosines[dim] + x * sines[dim];
    }
}

static void rotate_and_cache(const Decoder *decoder, int row) {
    const Model *model = decoder->model;
    const Layer *layer = decoder->layer;
    const int size = layer->head_size, kv_heads = layer->source == layer - model->layers ? layer->kv_heads : 0;
    const float *cosines = cosines_of(decoder, row) + layer->rotation;
    float *qkv = qkv_of(decoder, row), *head = qkv;
    for (int index = 0; index < layer->heads + kv_heads; index++, head += size) {
        if (layer->q_norm)
            rms_norm(head, index < layer->heads ? layer->q_norm : layer->k_norm, size, model->norm_eps, head);
        rotate(head, head + size / 2, cosines, cosines + model->rotation_size, size / 2);
    }
    for (int index = 0; layer->value_norm && index < kv_heads; index++, head += size)
        rms_norm(head, NULL, size, model->norm_eps, head);
    if (kv_heads)
        cache_token(model, layer, decoder->step.slots[row], qkv + layer->heads * size);
}

static void scale_state(const Decoder *decoder, int row) {
    scale_by(*decoder->layer->scale, state_of(decoder, row), decoder->model->hidden_size);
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

/* Give the caches and the states all that they keep of the layer. */
static void remember(Decoder *decoder) {
    const Layer *layer = decoder->layer;
    project(decoder, feed_qkv, &layer->qkv, REPLACE, decoder->qkv);
    if (layer->mixer == ATTENTION) {
        each_row(decoder, rotate_and_cache);
        return;
    }
    if (layer->gates.outputs && layer->gates.format == decoder->rows.format)
        multiply(decoder->pool, &layer->gates, &decoder->rows, REPLACE, decoder->gates);
    else if (layer->gates.outputs)
        project(decoder, feed_qkv, &layer->gates, REPLACE, decoder->gates);
    recur(decoder->pool, &(Recurrence){decoder->model, &decoder->step, layer, decoder->qkv, decoder->gates,
                                       decoder->mixed, decoder->scratch});
}

static void gather_rows(const Decoder *decoder, float *values, size_t width) {
    for (int row = 0; row < decoder->rows.count; row++)
        memmove(values + row * width, values + decoder->tokens[row] * width, width * sizeof(float));
}

static void keep_logit_rows(Decoder *decoder) {
    const Layer *layer = decoder->layer;
    decoder->rows.count = decoder->step.logit_count;
    decoder->tokens = decoder->step.logit_rows;
    gather_rows(decoder, decoder->state, state_width(decoder));
    if (layer->mixer == ATTENTION)
        gather_rows(decoder, decoder->qkv, layer->qkv.outputs);
    else
        gather_rows(decoder, decoder->mixed, layer->output.inputs);
}

static void finish_layer(Decoder *decoder) {
    const Layer *layer = decoder->layer;
    if (layer->mixer == ATTENTION)
        attend(decoder->pool, &(Attention){
                                  .model = decoder->model,
                                  .step = &decoder->step,
                                  .layer = layer,
                                  .rows = decoder->tokens,
                                  .row_count = decoder->rows.count,
                                  .qkv = decoder->qkv,
                                  .result = decoder->mixed,
                                  .runs = decoder->runs,
                                  .tiles = decoder->scratch,
                              });
    add_product(decoder, feed_output, &layer->output, layer->output_norm);
    project(decoder, feed_gate_up, &layer->gate_up, decoder->model->gelu ? GEGLU : SWIGLU, decoder->gated);
    add_product(decoder, feed_down, &layer->down, layer->down_norm);
    if (layer->input_norm) {
        project(decoder, feed_state, &layer->input_gate, REPLACE, decoder->gated);
        add_product(decoder, feed_layer_input, &layer->input_up, layer->input_norm);
    }
    if (layer->scale)
        each_row(decoder, scale_state);
}

static void forward(void *argument) {
    Decoder *decoder = argument;
    const Model *model = decoder->model;
    decoder->rows.count = decoder->step.token_count;
    decoder->tokens = decoder->every_token;
    each_row(decoder, embed);
    if (model->layer_input_size) {
        project(decoder, feed_state, &model->input_projection, REPLACE, decoder->layer_inputs);
        each_row(decoder, embed_layer_inputs);
    }
    /* Once the last layer that keeps anything has done so, only the rows that need logits go on. */
    int last_keeper = model->layer_count - 1;
    while (model->layers[last_keeper].source != last_keeper)
        last_keeper--;
    for (int index = 0; index < model->layer_count; index++) {
        decoder->layer = &model->layers[index];
        remember(decoder);
        if (index == last_keeper)
            keep_logit_rows(decoder);
        if (!decoder->rows.count)
            return;
        finish_layer(decoder);
    }
    each_row(decoder, emit);
}

void decoder_start(Decoder *decoder, const Step *step) {
    decoder->step = *step;
    pool_start(decoder->pool, forward, decoder);
}
