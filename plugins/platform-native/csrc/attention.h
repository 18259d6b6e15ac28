/* Causal attention, read straight from the pages of the KV cache. */
#pragma once

#include "model.h"

/* Queries of one sequence that read one KV head, and so share each block of it while that is in cache. */
typedef struct {
    int sequence, kv_head;
    int first, count; /* Query q is head q % sharing of this KV head, in the (q / sharing)th chosen row. */
} QueryRun;

typedef struct {
    const Model *model;
    const Step *step;
    const Layer *layer;
    const int32_t *rows; /* The chosen tokens, ascending. */
    int row_count;
    const float *qkv; /* [row_count][qkv.outputs], with the queries turned */
    float *result;    /* [row_count][output.inputs] */
    QueryRun *runs;   /* Scratch: [row_count * heads] */
    void *tiles;      /* Scratch: [thread][attention_bytes] */
} Attention;

size_t attention_bytes(const Layer *layer);

/* Write one token's keys[kv_heads][head_size] and the values that follow them. */
void cache_token(const Model *model, const Layer *layer, int slot, const float *keys);

void attend(Pool *pool, const Attention *attention);
