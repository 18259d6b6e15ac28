/* Causal attention, read straight from the pages of the KV cache. */
#pragma once

#include "model.h"

/* Up to TILE queries of one sequence that read one KV head, and so share every load. */
typedef struct {
    int sequence, kv_head;
    int first, count; /* Query q is head q % sharing of this KV head, in the (q / sharing)th chosen row. */
} QueryTile;

typedef struct {
    const Model *model;
    const Step *step;
    int layer;
    const int32_t *rows; /* The chosen tokens, ascending. */
    int row_count;
    const float *qkv; /* [token][qkv.outputs], with the queries turned */
    float *result;    /* [row_count][output.inputs] */
    QueryTile *tiles; /* Scratch: [row_count * heads] */
    float *scores;    /* Scratch: [thread][score_floats] */
} Attention;

INLINE size_t score_floats(const Model *model) { return (size_t)TILE * round_up(model->context, PANEL); }

/* Write one token's keys[kv_heads][head_size] and the values that follow them. */
void cache_token(const Model *model, int layer, int slot, const float *keys);

void attend(Pool *pool, const Attention *attention);
