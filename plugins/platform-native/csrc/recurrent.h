/* The layers that carry a state from token to token: short convolutions and the gated delta rule. */
#pragma once

#include "model.h"

typedef struct {
    const Model *model;
    const Step *step;
    const Layer *layer;
    float *qkv;         /* [token][qkv.outputs] */
    const float *gates; /* [token][gates.outputs] */
    float *result;      /* [token][output.inputs] */
    void *scratch;      /* [thread][delta_bytes] */
} Recurrence;

/* A layer's part of a state is its last width - 1 convolution inputs, and then any delta rule's matrices.
 * Its part of a journal row is one token's convolution inputs, and then any gates. */
INLINE size_t tail_size(const Layer *layer) { return round_up((layer->width - 1) * layer->channels, CHUNK); }
INLINE int gate_count(const Layer *layer) { return layer->mixer == GATED_DELTA ? 2 * layer->heads : 0; }

size_t delta_matrices_size(const Layer *layer);
size_t delta_bytes(const Layer *layer);

/* One sequence's tokens, numbered from its source state: first those replayed, and then the step's. */
typedef struct {
    const Recurrence *recurrence;
    const int32_t *replays;
    int replay_count, count, save_after;
    int row_shift;       /* Added to the number of one of the step's tokens, it gives its row. */
    const float *source; /* The layer's part of each state, or NULL. */
    float *target;
} History;

History history_of(const Recurrence *recurrence, int sequence);

/* A token's convolution inputs. Those before the first are in the source state, and NULL if there is none. */
const float *inputs_of(const History *history, int token);
const float *gates_of(const History *history, int token);

INLINE float *result_of(const History *history, int token) {
    const Recurrence *recurrence = history->recurrence;
    return recurrence->result + (size_t)(token + history->row_shift) * recurrence->layer->output.inputs;
}

/* The convolution's outputs for `size` channels from `channel` on. */
void convolve(const History *history, int token, int channel, int size, float *result);

void run_delta_rule(Pool *pool, const Recurrence *recurrence);

/* Fill `result`, the journal and the target states. It may change `qkv`. */
void recur(Pool *pool, const Recurrence *recurrence);
