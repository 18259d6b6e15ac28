/* What Python hands over: a model, whose memory it owns, and each step's batch. */
#pragma once

#include "matrix.h"

enum { PAGE = 16 }; /* Tokens in one page of the KV cache. */

/* One layer's and KV head's part of a page. A token's key is 16-bit integers with one scale, as is its value.
 * A lane holds two integers that are summed over: two dimensions of a key, or a dimension of two values. */
typedef struct {
    float key_scales[PAGE], value_scales[PAGE];
    /* keys[size / 2][PAGE][2], then values[PAGE / 2][size][2], where size is head_size padded to CHUNK. */
    int16_t shorts[];
} Page;

typedef struct {
    const float *attention_norm, *mlp_norm;
    const float *q_norm, *k_norm; /* or NULL */
    const float *output_norm, *down_norm; /* or NULL */
    Matrix qkv, output, gate_up, down;
    int32_t window; /* Positions that a token sees, its own included. */
    int32_t rotation;
} Layer;

typedef struct {
    Matrix embedding;
    const Layer *layers;
    const float *norm;
    const float *rotations; /* [rotation][frequencies, scales][head_size / 2] */
    uint8_t *cache;         /* [page][layer][kv_head] of Page */
    int32_t layer_count, hidden_size, heads, kv_heads, head_size;
    int32_t context, max_tokens, rotation_count;
    int32_t gelu; /* In place of SiLU. */
    float norm_eps, embedding_scale, attention_scale;
} Model;

/* `socore.platform.Batch`, in pages. */
typedef struct {
    const int32_t *tokens, *positions, *slots, *query_offsets, *page_tables, *logit_rows;
    int32_t token_count, table_width, logit_count;
    const float *const *embeddings; /* NULL, or for each token NULL or what stands in for its embedding. */
    float *hidden; /* The result: [logit_count][embedding.inputs], after the final norm. */
} Step;

INLINE size_t page_bytes(const Model *model) {
    return sizeof(Page) + 2 * PAGE * round_up(model->head_size, CHUNK) * sizeof(int16_t);
}

INLINE Page *find_page(const Model *model, int page, int layer, int kv_head) {
    const size_t index = ((size_t)page * model->layer_count + layer) * model->kv_heads + kv_head;
    return (Page *)(model->cache + index * page_bytes(model));
}

/* Places in a page's `shorts`. */
INLINE unsigned find_key(unsigned token, unsigned dim) { return (dim / 2 * PAGE + token) * 2 + dim % 2; }

INLINE unsigned find_value(unsigned token, unsigned dim, unsigned padded) {
    return PAGE * padded + (token / 2 * padded + dim) * 2 + token % 2;
}
