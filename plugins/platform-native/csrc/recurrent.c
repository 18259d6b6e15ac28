/* The journal, and the causal convolution that both kinds of recurrent layer begin with. */
#include "recurrent.h"

enum { TOKENS_PER_TASK = 8 };

INLINE float *journal_row(const Recurrence *recurrence, int row) {
    const Model *model = recurrence->model;
    return model->journal + row * model->journal_size + recurrence->layer->journal_offset;
}

INLINE float *find_state(const Recurrence *recurrence, int state) {
    const Model *model = recurrence->model;
    return state < 0 ? NULL : model->states + state * model->state_size + recurrence->layer->state_offset;
}

INLINE float *qkv_row(const Recurrence *recurrence, size_t row) {
    return recurrence->qkv + row * recurrence->layer->qkv.outputs;
}

History history_of(const Recurrence *recurrence, int sequence) {
    const Step *step = recurrence->step;
    const Run *run = &step->runs[sequence];
    const int row_shift = step->query_offsets[sequence] - run->replay_count;
    return (History){
        .recurrence = recurrence,
        .replays = step->replays + run->first_replay,
        .replay_count = run->replay_count,
        .count = step->query_offsets[sequence + 1] - row_shift,
        .save_after = run->target < 0 ? 0 : run->save_after,
        .row_shift = row_shift,
        .source = find_state(recurrence, run->source),
        .target = find_state(recurrence, run->target),
    };
}

const float *inputs_of(const History *history, int token) {
    const Layer *layer = history->recurrence->layer;
    if (token >= history->replay_count)
        return qkv_row(history->recurrence, token + history->row_shift);
    if (token >= 0)
        return journal_row(history->recurrence, history->replays[token]);
    return history->source ? history->source + (token + layer->width - 1) * layer->channels : NULL;
}

const float *gates_of(const History *history, int token) {
    const Layer *layer = history->recurrence->layer;
    if (token < history->replay_count)
        return inputs_of(history, token) + layer->channels;
    return history->recurrence->gates + (size_t)(token + history->row_shift) * layer->gates.outputs;
}

void convolve(const History *history, int token, int channel, int size, float *result) {
    const Layer *layer = history->recurrence->layer;
    const float *inputs[layer->width], *weights[layer->width];
    int taps = 0;
    for (int tap = 0; tap < layer->width; tap++) {
        const float *row = inputs_of(history, token + tap + 1 - layer->width);
        if (row)
            inputs[taps] = row + channel, weights[taps++] = layer->convolution + tap * layer->channels + channel;
    }
    int index = 0;
    for (; index + LANES <= size; index += LANES) {
        Floats sums = splat(0);
        for (int tap = 0; tap < taps; tap++)
            sums = fused(load(inputs[tap] + index), load(weights[tap] + index), sums);
        store(result + index, sums);
    }
    for (; index < size; index++) {
        result[index] = 0;
        for (int tap = 0; tap < taps; tap++)
            result[index] += inputs[tap][index] * weights[tap][index];
    }
}

typedef void TokenWork(const History *history, int token);

typedef struct {
    const Recurrence *recurrence;
    TokenWork *work;
} TokenJob;

static void token_task(const void *given, int index) {
    const TokenJob *job = given;
    const Step *step = job->recurrence->step;
    const int end = MIN((index + 1) * TOKENS_PER_TASK, step->token_count);
    for (int row = index * TOKENS_PER_TASK, sequence = 0; row < end; row++) {
        while (row >= step->query_offsets[sequence + 1])
            sequence++;
        const History history = history_of(job->recurrence, sequence);
        job->work(&history, row - history.row_shift);
    }
}

static void each_new_token(Pool *pool, const Recurrence *recurrence, TokenWork *work) {
    pool_run(pool, token_task, &(TokenJob){recurrence, work}, ceil_div(recurrence->step->token_count, TOKENS_PER_TASK));
}

/* A short convolution's inputs are b * x, which take the place of b. */
static void keep_inputs(const History *history, int token) {
    const Recurrence *recurrence = history->recurrence;
    const Layer *layer = recurrence->layer;
    const int channels = layer->channels, kept = recurrence->step->journal_rows[token + history->row_shift];
    float *inputs = qkv_row(recurrence, token + history->row_shift);
    if (layer->mixer == SHORT_CONVOLUTION)
        for (int channel = 0; channel < channels; channel++)
            inputs[channel] *= inputs[2 * channels + channel];
    if (kept < 0)
        return;
    memcpy(journal_row(recurrence, kept), inputs, channels * sizeof(float));
    if (gate_count(layer))
        memcpy(journal_row(recurrence, kept) + channels, gates_of(history, token), gate_count(layer) * sizeof(float));
}

static void convolve_and_gate(const History *history, int token) {
    const Layer *layer = history->recurrence->layer;
    const float *gates = inputs_of(history, token) + layer->channels;
    float *result = result_of(history, token);
    convolve(history, token, 0, layer->channels, result);
    for (int channel = 0; channel < layer->channels; channel++)
        result[channel] *= gates[channel];
}

static void save_tail(const History *history) {
    const Layer *layer = history->recurrence->layer;
    for (int back = 1; history->target && back < layer->width; back++) {
        float *saved = history->target + (layer->width - 1 - back) * layer->channels;
        const float *inputs = inputs_of(history, history->save_after - back);
        for (int channel = 0; channel < layer->channels; channel++)
            saved[channel] = inputs ? inputs[channel] : 0;
    }
}

void recur(Pool *pool, const Recurrence *recurrence) {
    each_new_token(pool, recurrence, keep_inputs);
    if (recurrence->layer->mixer == GATED_DELTA)
        run_delta_rule(pool, recurrence);
    else
        each_new_token(pool, recurrence, convolve_and_gate);
    for (int sequence = 0; sequence < recurrence->step->sequence_count; sequence++) {
        const History history = history_of(recurrence, sequence);
        save_tail(&history);
    }
}
